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
  Interval example;
};

/// Finds sequences of operators in one stream that could be fused.
class FusionFinder {
 public:
  struct Operation {
    char family;
    double time;
    Nanoseconds start = 0;
    /// This hash is equal for operators whose first inputs have the same shape.
    std::size_t input = 0;
    /// Kernels with the same non-zero PyTorch call number count as one operation.
    std::uint64_t call = 0;
  };

  void add(const Operation& operation, std::span<Fusible, kFusions> found);
  void finish(std::span<Fusible, kFusions> found);

 private:
  void match(std::span<Fusible, kFusions> found);

  std::deque<Operation> recent_;  ///< The newest operation comes first.
  std::optional<Operation> open_;
  /// Three matmuls on the same input count as Q, K and V only if attention follows them.
  double siblings_time_ = 0;
  Nanoseconds siblings_start_ = 0;
  int siblings_age_ = -1;
};

}  // namespace sinew::profile
