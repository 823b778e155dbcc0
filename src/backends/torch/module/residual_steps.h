#pragma once

#include "backends/torch/module/values.h"

namespace sinew::aten {

/// The two matmuls around an AddNorm that can run with it as one ResidualStep.
struct AroundNorm {
  const graph::Node* before;
  const graph::Node* after;
};

/// Finds the AddNorm nodes that qualify. Their y and their norm must have no other reader, since neither is stored.
std::map<const graph::Node*, AroundNorm> find_residual_steps(const Values& values);

}  // namespace sinew::aten
