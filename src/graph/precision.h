// Lower precision, layer by layer. These take a graph that no pass has fused. A layer is a linear, named by its module.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "graph/graph.h"

namespace sinew::graph {

using Layers = std::set<std::string>;

std::string_view name_of(Precision precision);
/// Refuses any other name.
Precision precision_named(std::string_view name);

/// Those under a module's path that run on each call. The others are computed once, at load, in float32.
Layers layers_under(const Graph& graph, std::string_view path);

void lower_precision(Graph& graph, Precision precision, const Layers& layers);

/// Leaves the graph's results as they are, and also computes each of these layers in the lower precision, from the
/// same input. Each use adds an output of the layer's name. It has two columns: each row's squared error, and its
/// squared length.
void add_probes(Graph& graph, Precision precision, const Layers& layers);

}  // namespace sinew::graph
