#pragma once

#include "graph/backend.h"

namespace sinew {

/// Runs the graph's plan, and tells Sinew's recorder of each node if that is on.
void run_traced(graph::Plan& plan, const graph::Graph& graph, std::span<const graph::Sample> batch);

}  // namespace sinew
