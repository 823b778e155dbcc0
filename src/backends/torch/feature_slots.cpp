#include "backends/torch/feature_slots.h"

#include <atomic>

#include "base/error.h"

namespace sinew::aten {

bool FeatureSlots::Slot::holds(const CameraView& view) const {
  const auto is_same = [](const auto& a, const auto& b) {
    return a.first == b.first && has_same_bytes(a.second, b.second);
  };
  return image.width == view.image->width && image.rgb == view.image->rgb && plan == view.plan &&
         feed.counts == view.feed.counts && std::ranges::equal(feed.tensors, view.feed.tensors, is_same);
}

std::vector<FeatureSlots::Changed> FeatureSlots::assign(std::span<const Runner::Call> batch,
                                                        std::span<Sample> samples) {
  ++calls_;
  std::vector<Changed> changed;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    SessionCache& session = *batch[i].cache;
    session.reuse = {};
    auto sent = samples[i].views.begin();
    for (const CameraView& view : batch[i].inputs->views) {
      const std::uint64_t ticket = session.cameras[view.camera].ticket;
      const auto slot = ticket == 0 ? slots_.end() : std::ranges::find(slots_, ticket, &Slot::ticket);
      if (slot != slots_.end() && slot->holds(view)) {
        slot->last_call = calls_;
        sent->slot = slot - slots_.begin();
        sent->is_encoded = true;
        ++session.reuse.cameras;
      } else {
        if (slot != slots_.end()) slot->ticket = 0;
        changed.push_back({.view = &view, .sent = &*sent, .session = &session});
      }
      ++sent;
    }
  }
  // Only now is it known which slots this call reads, and so must not overwrite.
  for (Changed& image : changed) {
    const auto slot = std::ranges::min_element(slots_, {}, [&](const Slot& own) {
      return std::tuple(own.last_call == calls_, own.ticket != 0, own.last_call);
    });
    ensure(slot->last_call != calls_, "a batch's images must fit the slots");
    slot->ticket = 0;
    slot->last_call = calls_;
    image.sent->slot = image.slot = slot - slots_.begin();
  }
  return changed;
}

void FeatureSlots::confirm(std::span<const Changed> encoded) {
  // No two runners share a ticket, because a cache may go from one to another.
  static std::atomic<std::uint64_t> tickets = 0;
  for (const Changed& image : encoded) {
    if (image.session->is_scratch) continue;
    Slot& slot = slots_[image.slot];
    slot.image = *image.view->image;
    slot.plan = image.view->plan;
    slot.feed = image.view->feed;
    image.session->cameras[image.view->camera].ticket = slot.ticket = ++tickets;
  }
}

}  // namespace sinew::aten
