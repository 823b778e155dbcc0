#include "graph/precision.h"

#include <fmt/ranges.h>

#include <array>
#include <map>
#include <utility>

#include "base/error.h"
#include "graph/builder.h"
#include "graph/passes/passes.h"

namespace sinew::graph {
namespace {

constexpr std::array<std::string_view, 5> kNames = {"f32", "bf16", "int8", "f16", "int16"};
constexpr auto kChoices = std::span(kNames).first<4>();

/// Returns the module path of a linear that runs on each call, or "" for any other node.
std::string layer_of(const Graph& graph, const Node& node) {
  if (node.as<op::Linear>() == nullptr || !graph.shape(node.outputs[0]).batched) return "";
  const std::string& weight = graph.values[node.inputs[1]].name;
  return weight.substr(0, weight.rfind(".weight"));
}

/// Returns the index of the node that computes each value, or -1.
std::vector<Index> producers_in(const Graph& graph) {
  std::vector<Index> producers(graph.values.size(), -1);
  for (Index i = 0; i < std::ssize(graph.nodes); ++i) producers[graph.nodes[i].outputs[0]] = i;
  return producers;
}

}  // namespace

std::string_view name_of(Precision precision) { return kNames[static_cast<int>(precision)]; }

Precision precision_named(std::string_view name) {
  const auto found = std::ranges::find(kChoices, name);
  if (found == kChoices.end()) {
    fail("there is no precision {:?}; the precisions are {}", name, fmt::join(kChoices, ", "));
  }
  return static_cast<Precision>(found - kChoices.begin());
}

Layers layers_under(const Graph& graph, std::string_view path) {
  Layers layers;
  for (const Node& node : graph.nodes) {
    const std::string layer = layer_of(graph, node);
    if (layer.starts_with(fmt::format("{}.", path))) layers.insert(layer);
  }
  return layers;
}

void lower_precision(Graph& graph, const Lowering& lowering) {
  graph.keeps_float_values = lowering.keeps_attention;
  const std::vector<Index> producers = producers_in(graph);
  for (Node& node : graph.nodes) {
    if (!lowering.layers.contains(layer_of(graph, node))) continue;
    node.op = op::Linear{.precision = lowering.precision};
    const Index source = producers[node.inputs[0]];
    auto* mix = source >= 0 ? std::get_if<op::Mix>(&graph.nodes[source].op) : nullptr;
    if (mix != nullptr && !lowering.keeps_attention) mix->precision = lowering.precision;
  }
}

void add_probes(Graph& graph, const Lowering& lowering) {
  remove_dead_code(graph);  // A probe would otherwise keep a dead layer alive.
  const std::vector<Index> producers = producers_in(graph);
  const std::vector<Node> nodes = std::exchange(graph.nodes, {});
  Builder g;
  std::swap(g.graph(), graph);
  std::map<Index, Value> ones;
  const auto squared_norm = [&](Value x) {
    if (!ones.contains(x.cols())) ones[x.cols()] = g.constant({{x.cols()}, std::vector<float>(x.cols(), 1)});
    return linear(x * x, ones[x.cols()]);
  };
  const auto values_of = [&](std::span<const ValueId> ids) {
    std::vector<Value> values;
    for (const ValueId id : ids) values.push_back({&g, id});
    return values;
  };
  const auto lowered_input = [&](Value x) {
    const Node* mix = producers[x.id] >= 0 ? &nodes[producers[x.id]] : nullptr;
    if (mix == nullptr || mix->as<op::Mix>() == nullptr || lowering.keeps_attention) return x;
    const Node& softmax = nodes[producers[mix->inputs[0]]];
    std::vector<ValueId> inputs = nodes[producers[softmax.inputs[0]]].inputs;
    inputs.insert(inputs.end(), mix->inputs.begin() + 1, mix->inputs.end());
    return g.emit(op::Attention{mix->as<op::Mix>()->layout, lowering.precision}, values_of(inputs), x.shape());
  };
  for (const Node& node : nodes) {
    g.graph().nodes.push_back(node);
    const std::string layer = layer_of(g.graph(), node);
    if (!lowering.layers.contains(layer)) continue;
    const Value exact{&g, node.outputs[0]};
    std::vector<Value> inputs = values_of(node.inputs);
    inputs[0] = lowered_input(inputs[0]);
    const Value rounded = g.emit(op::Linear{.precision = lowering.precision}, inputs, exact.shape());
    const Value probe = join_columns({squared_norm(rounded - exact), squared_norm(exact)});
    g.graph().outputs.push_back(probe.named(layer).id);
  }
  std::swap(g.graph(), graph);
}

}  // namespace sinew::graph
