#pragma once

#include <span>

#include "graph/graph.h"

namespace sinew::graph {

/// A graph in two, so that the first need not run again while its inputs stay the same. Values keep their ids.
struct Stages {
  /// Has all that the moving inputs do not reach. Its outputs start with the values that `moving` reads.
  Graph steady;
  /// Takes the moving inputs, then those values.
  Graph moving;
};

Stages split_stages(const Graph& graph, std::span<const ValueId> moving_inputs);

}  // namespace sinew::graph
