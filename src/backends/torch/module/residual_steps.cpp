#include "backends/torch/module/residual_steps.h"

#include <set>

namespace sinew::aten {

std::map<const graph::Node*, AroundNorm> find_residual_steps(const Values& values) {
  namespace op = graph::op;
  const Net& net = values.scope.net;
  std::map<graph::ValueId, const graph::Node*> writers;
  std::map<graph::ValueId, std::vector<const graph::Node*>> readers;
  for (const graph::Node& node : net.nodes) {
    for (const graph::ValueId id : node.inputs) readers[id].push_back(&node);
    for (const graph::ValueId id : node.outputs) writers[id] = &node;
  }
  const auto is_private = [&](graph::ValueId id) {
    return readers[id].size() == 1 && !net.values[id].is_watched && std::ranges::count(net.outputs, id) == 0;
  };
  const auto has_constant_weights = [&](const graph::Node& node) {
    return std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                       [&](graph::ValueId id) { return id == graph::kNone || values.is_constant(id); });
  };

  std::map<const graph::Node*, AroundNorm> steps;
  std::set<const graph::Node*> taken;
  for (const graph::Node& node : net.nodes) {
    if (node.as<op::AddNorm>() == nullptr) continue;
    const graph::ValueId y = node.inputs[1];
    const graph::ValueId norm = node.outputs[1];
    if (!writers.contains(y) || !is_private(y) || !is_private(norm)) continue;
    const graph::Node& before = *writers[y];
    const graph::Node& after = *readers[norm][0];
    const auto* first = before.as<op::Linear>();
    if (first == nullptr || first->activation != graph::Activation::none || before.outputs.size() != 1) continue;
    if (after.as<op::Linear>() == nullptr && after.as<op::GatedLinear>() == nullptr) continue;
    if (taken.contains(&before) || after.weights_precision() != first->precision) continue;
    if (!has_constant_weights(before) || !has_constant_weights(after)) continue;
    const graph::Shape& whole = values.shape(norm);
    if (values.shape(y).rows != whole.rows || values.shape(y).batched != whole.batched) continue;
    steps[&node] = {&before, &after};
    taken.insert(&after);
  }
  return steps;
}

}  // namespace sinew::aten
