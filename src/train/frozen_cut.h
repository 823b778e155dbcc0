// Finds the part of a loss that no trained weight affects, and that is therefore the same in every epoch.
#pragma once

#include <set>

#include "runtime/loss.h"
#include "runtime/model.h"

namespace sinew::train {

struct FrozenCut {
  GraphPair frozen;
  GraphPair trained;
  /// The trained main graph takes the frozen one's outputs under these names. If there are none, the only output
  /// replaces the patches of the trained vision graph.
  std::vector<std::string> results;
};

/// Returns the cut that saves the most arithmetic when `bytes_a_frame` can be stored for each frame on average, or
/// nothing if none is worth it. Only the inputs that the policy's own graph has too can be the same in every epoch.
std::optional<FrozenCut> find_frozen_cut(const GraphPair& loss, const std::set<std::string>& parameters,
                                         const graph::Graph& policy, const LossInputs& typical, double bytes_a_frame);

}  // namespace sinew::train
