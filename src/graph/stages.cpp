#include "graph/stages.h"

#include <functional>
#include <ranges>

namespace sinew::graph {
namespace {

/// Adds the nodes that `is_own` picks, and those that they need among the nodes that depend on no input.
template <class IsOwn>
void add_nodes(const Graph& graph, const IsOwn& is_own, Graph& stage) {
  std::vector<bool> needed(graph.values.size());
  for (const ValueId id : stage.outputs) needed[id] = true;
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const bool is_needed = std::ranges::any_of(node.outputs, [&](ValueId id) -> bool { return needed[id]; });
    if (graph.shape(node.outputs[0]).batched ? !is_own(node.outputs[0]) : !is_needed) continue;
    stage.nodes.push_back(node);
    for (const ValueId id : node.inputs) {
      if (id != kNone) needed[id] = true;
    }
  }
  std::ranges::reverse(stage.nodes);
}

}  // namespace

Stages split_stages(const Graph& graph, std::span<const ValueId> moving_inputs) {
  std::vector<bool> moves(graph.values.size());
  for (const ValueId id : moving_inputs) moves[id] = true;
  const auto is_moving = [&](ValueId id) { return id != kNone && moves[id]; };
  std::vector<ValueId> crossing;
  for (const Node& node : graph.nodes) {
    if (std::ranges::none_of(node.inputs, is_moving)) continue;
    for (const ValueId id : node.outputs) moves[id] = true;
    for (const ValueId id : node.inputs) {
      if (id == kNone || moves[id] || !graph.shape(id).batched) continue;
      if (std::ranges::find(crossing, id) == crossing.end()) crossing.push_back(id);
    }
  }

  Stages stages{.steady = Graph{.limits = graph.limits, .values = graph.values, .outputs = crossing},
                .moving = {.limits = graph.limits, .values = graph.values}};
  stages.steady.has_generous_limits = stages.moving.has_generous_limits = graph.has_generous_limits;
  stages.steady.keeps_float_values = stages.moving.keeps_float_values = graph.keeps_float_values;
  for (const ValueId id : graph.inputs) (moves[id] ? stages.moving : stages.steady).inputs.push_back(id);
  for (const ValueId id : graph.outputs) (moves[id] ? stages.moving : stages.steady).outputs.push_back(id);
  stages.moving.inputs.insert(stages.moving.inputs.end(), crossing.begin(), crossing.end());
  add_nodes(graph, std::not_fn(is_moving), stages.steady);
  add_nodes(graph, is_moving, stages.moving);
  return stages;
}

}  // namespace sinew::graph
