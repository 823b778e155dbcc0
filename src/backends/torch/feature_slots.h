#pragma once

#include "backends/torch/program.h"
#include "runtime/runner.h"

namespace sinew::aten {

/// Tracks which image's features each of the device's slots holds. A session's camera keeps its slot until the slot is
/// the one that has been unused for longest, and another image needs it.
class FeatureSlots {
 public:
  /// An image that the device must encode.
  struct Changed {
    const CameraView* view;
    View* sent;
    Index slot;
    SessionCache* session;
  };

  explicit FeatureSlots(Index count) : slots_(count) {}

  Index count() const { return std::ssize(slots_); }
  /// Gives each of the samples' views a slot, and marks those whose slot has the very same image already. Returns the
  /// others.
  std::vector<Changed> assign(std::span<const Runner::Call> batch, std::span<Sample> samples);
  /// Records the images that `assign` returned, once the device has encoded them.
  void confirm(std::span<const Changed> encoded);

 private:
  struct Slot {
    std::uint64_t ticket = 0;  ///< This is 0 while no session may use the slot's features.
    Index last_call = 0;
    Image image;
    ImagePlan plan;
    Feed feed;

    bool holds(const CameraView& view) const;
  };

  std::vector<Slot> slots_;
  Index calls_ = 0;
};

}  // namespace sinew::aten
