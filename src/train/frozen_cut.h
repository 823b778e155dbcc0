// Finds the part of a loss that no trained weight affects, and that is therefore the same in every epoch.
#pragma once

#include <set>

#include "graph/graph.h"

namespace sinew::train {

/// A vision graph, and the main graph that takes its outputs as the inputs that `features` names.
struct GraphPair {
  graph::Graph vision;
  graph::Graph main;
  std::vector<std::string> features;
};

struct FrozenCut {
  GraphPair frozen;
  GraphPair trained;
  /// The trained main graph takes the frozen one's outputs under these names. If there are none, the only output
  /// replaces the patches of the trained vision graph.
  std::vector<std::string> results;
};

/// Returns the cut that saves the most arithmetic when `bytes_a_frame` can be stored for each frame on average, or
/// nothing if none is worth it. `counts` are those of a typical frame.
std::optional<FrozenCut> find_frozen_cut(const GraphPair& loss, const std::set<std::string>& parameters,
                                         const graph::Counts& counts, Index cameras, double bytes_a_frame);

}  // namespace sinew::train
