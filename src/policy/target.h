#pragma once

#include "graph/ops.h"
#include "sinew/policy.h"

namespace sinew {

/// The back end and the precision that options ask for, or that go with their device.
struct Target {
  bool is_torch = false;
  graph::Precision precision = graph::Precision::f32;
};

/// Refuses what does not go together.
Target target_of(const Options& options);

}  // namespace sinew
