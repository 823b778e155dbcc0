#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/file.h"
#include "inspect/profile/event.h"

namespace sinew::profile {

/// Takes events in any order, and gives them back in that of time, the longer first. What memory must not hold goes
/// in sorted runs to a nameless file in $TMPDIR.
class Spool {
 public:
  explicit Spool(Index most_in_memory = 2'000'000) : most_(most_in_memory) {}

  void add(const Event& event);
  Index size() const { return spilled_ + std::ssize(held_); }
  /// Nothing may be added afterwards.
  void replay(const std::function<void(const Event&)>& visit);

 private:
  void spill();

  Index most_;
  std::vector<Event> held_;
  std::unique_ptr<File> file_;
  Index spilled_ = 0;
};

}  // namespace sinew::profile
