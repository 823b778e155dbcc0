#include "graph/graph.h"

namespace sinew::graph {
namespace {

/// Counts the multiply-adds for one row of the node's result.
Index work_per_row(const Graph& graph, const Node& node, const Counts& counts) {
  const Index cols = graph.shape(node.inputs[0]).cols;
  const auto rest = std::span(node.inputs).subspan(1);
  if (node.weights_precision()) {
    Index weights = 0;
    for (const ValueId id : node.weights()) weights += graph.max_rows(id) * graph.shape(id).cols;
    return weights;
  }
  const auto over_keys = [&](Index width, const AttentionLayout& layout, std::span<const ValueId> segments) {
    const Index keys = key_count(graph, segments, counts);
    const Index own = graph.shape(segments.back()).rows.at(counts);
    return layout.causal ? width * (2 * keys - own + 1) / 2 : width * keys;
  };
  if (const auto* scores = node.as<op::Scores>()) return over_keys(cols, scores->layout, rest);
  if (const auto* mix = node.as<op::Mix>()) return over_keys(graph.shape(node.outputs[0]).cols, mix->layout, rest);
  if (const auto* attention = node.as<op::Attention>()) {
    return over_keys(2 * cols, attention->layout, rest.first(rest.size() / 2));
  }
  return 0;
}

}  // namespace

Precision precision_of(const Node& node) {
  const auto* attention = node.as<op::Attention>();
  return attention != nullptr ? attention->precision : node.weights_precision().value_or(Precision::f32);
}

ValueId Graph::find(std::string_view name) const {
  const auto found = std::ranges::find(values, name, &ValueInfo::name);
  return found == values.end() ? kNone : static_cast<ValueId>(found - values.begin());
}

Index key_count(const Graph& graph, std::span<const ValueId> segments, const Counts& counts) {
  Index keys = 0;
  for (const ValueId segment : segments) keys += graph.shape(segment).rows.at(counts);
  return keys;
}

double count_flops(const Graph& graph, const Node& node, const Counts& counts) {
  if (node.inputs.empty()) return 0;
  return 2 * static_cast<double>(graph.shape(node.outputs[0]).rows.at(counts) * work_per_row(graph, node, counts));
}

Index count_weight_bytes(const Graph& graph, const Node& node) {
  const Precision precision = precision_of(node);
  Index bytes = 0;
  for (const ValueId id : node.weights()) {
    const Tensor& weight = graph.values[id].constant;
    bytes += precision == Precision::f32 ? weight.byte_size() : weight.count() * (precision == Precision::int8 ? 1 : 2);
  }
  return bytes;
}

}  // namespace sinew::graph
