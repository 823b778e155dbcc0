#include "inspect/profile/period.h"

#include <vector>

namespace sinew::profile {

void Period::add(const Event& event) {
  if (slots_.size() > kMaxSlots) return;
  Slot& slot = slots_[event.start / kGap];
  ++slot.events;
  slot.has_step |= event.kind == Kind::step && event.start != 0;
  last_end_ = std::max(last_end_, event.end());
}

bool Period::settle() {
  struct Stretch {
    Index first;
    Index last;
    Slot all;
  };
  std::vector<Stretch> found;
  Index total = 0;
  for (const auto& [place, slot] : slots_) {
    if (found.empty() || place > found.back().last + 1) found.push_back({place, place});
    found.back() = {
        found.back().first, place, {found.back().all.events + slot.events, found.back().all.has_step || slot.has_step}};
    total += slot.events;
  }
  if (found.empty() || slots_.size() > kMaxSlots) return false;
  const Index most = std::ranges::max(found, {}, [](const Stretch& one) { return one.all.events; }).all.events;
  // A server's steps can be hours apart, so a stretch with a step is kept however few events it has.
  const auto strays = std::erase_if(found, [&](const Stretch& one) {
    return !one.all.has_step && one.all.events < most && one.all.events <= std::max<Index>(1, total / 10);
  });
  // The slack lets the last events of a stretch end.
  for (const Stretch& one : found) stretches_[(one.last + 2) * kGap] = (one.first - 1) * kGap;
  if (strays == 0 && found.size() == 1 && last_end_ <= stretches_.begin()->first) stretches_.clear();
  return !stretches_.empty();
}

bool Period::holds(const Event& event) const {
  if (stretches_.empty()) return true;
  const auto stretch = stretches_.lower_bound(event.start);
  if (stretch == stretches_.end() || event.start < stretch->second) return false;
  // A span on the host, such as the whole program's, may reach into a later stretch.
  return event.end() <= (event.kind < Kind::compute ? stretches_.rbegin()->first : stretch->first);
}

}  // namespace sinew::profile
