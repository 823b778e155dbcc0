#pragma once

#include <map>

#include "inspect/profile/event.h"

namespace sinew::profile {

/// Finds the stretches of time in which a profile was recorded. A profiler gives an event that it could not time a
/// start or an end of 0, or a time on another clock, and one such event would swamp every total.
class Period {
 public:
  void add(const Event& event);
  /// Call this after the last event. Returns whether any event may lie outside.
  bool settle();
  bool holds(const Event& event) const;

 private:
  /// Events that are further apart than this are in different stretches.
  static constexpr Nanoseconds kGap = 600'000'000'000;
  static constexpr std::size_t kMaxSlots = 100'000;

  struct Slot {
    Index events = 0;
    bool has_step = false;
  };

  std::map<Index, Slot> slots_;  ///< Each counts the events that start within one `kGap`.
  Nanoseconds last_end_ = -kLatest;
  std::map<Nanoseconds, Nanoseconds> stretches_;  ///< Maps each end to its start. If it is empty, every event is held.
};

}  // namespace sinew::profile
