#include "backends/cpu/handover.h"

namespace sinew::cpu {

std::vector<Handover> plan_handovers(const graph::Graph& graph) {
  std::vector<int> readers(graph.values.size());
  for (const graph::Node& node : graph.nodes) {
    for (const graph::ValueId id : node.inputs) {
      if (id != graph::kNone) ++readers[id];
    }
  }
  for (const graph::ValueId id : graph.outputs) ++readers[id];

  const auto is_linear = [](const graph::Node& node) {
    return node.as<graph::op::Linear>() != nullptr || node.as<graph::op::GatedLinear>() != nullptr;
  };
  std::vector<Handover> handovers(graph.values.size());
  // Only neighbours qualify, because the memory of a norm's inputs may be reused as soon as the next node writes.
  for (std::size_t i = 1; i < graph.nodes.size(); ++i) {
    const graph::Node& producer = graph.nodes[i - 1];
    const graph::Node& reader = graph.nodes[i];
    const graph::ValueId id = producer.outputs.back();
    if (!is_linear(reader) || reader.inputs[0] != id) continue;
    Handover& handover = handovers[id];
    handover.reader = &reader;
    handover.has_other_readers = readers[id] > 1;
    if (producer.as<graph::op::Norm>() != nullptr || producer.as<graph::op::AddNorm>() != nullptr) {
      handover.norm = &producer;
    }
    handover.is_narrow = !graph.keeps_float_values && is_linear(producer) && producer.outputs.size() == 1 &&
                         !handover.has_other_readers && precision_of(producer) != graph::Precision::f32 &&
                         precision_of(reader) != graph::Precision::f32 && graph.shape(id).cols % 2 == 0;
  }
  return handovers;
}

}  // namespace sinew::cpu
