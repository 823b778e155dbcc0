#pragma once

#include <deque>
#include <span>

#include "inspect/profile/event.h"

namespace sinew::profile {

enum Fusion : std::uint8_t { kRope, kNorm, kAddNorm, kAttention, kQkv, kGate, kFusions };

struct Fusible {
  Index count = 0;
  double time = 0;
  double saving = 0;
};

/// Watches one stream's operators for runs that have a fused form.
class FusionFinder {
 public:
  struct Operation {
    char family;
    double time;
    /// Equal for operators whose first inputs have the same shape.
    std::size_t input = 0;
    /// Several kernels of one call of PyTorch count as one operation, unless this is 0.
    std::uint64_t call = 0;
  };

  void add(const Operation& operation, std::span<Fusible, kFusions> found);
  void finish(std::span<Fusible, kFusions> found);

 private:
  void match(std::span<Fusible, kFusions> found);

  std::deque<Operation> recent_;  ///< The newest first.
  std::optional<Operation> open_;
  /// Three products of one input count only once an attention follows.
  double siblings_time_ = 0;
  int siblings_age_ = -1;
};

}  // namespace sinew::profile
