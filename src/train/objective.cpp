#include "train/objective.h"

#include "graph/builder.h"
#include "graph/passes/passes.h"
#include "graph/precision.h"
#include "policy/target.h"
#include "train/weights.h"

namespace sinew::train {
namespace {

namespace names = models::pi;
using graph::Value;

bool is_trained(const std::string& name, const std::string& mode) {
  if (mode == "full" || name.ends_with(kLoraDown) || name.ends_with(kLoraUp)) return true;
  return !name.starts_with(mode == "expert" ? names::kPaliGemma : "paligemma_with_expert.");
}

/// Adds a product of low rank to each of these linears.
void add_lora(graph::Graph& graph, const graph::Layers& layers, const Settings& settings) {
  graph::Builder g;
  std::swap(g.graph(), graph);
  std::map<std::string, std::pair<Value, Value>> adapters;
  for (const graph::Node& node : std::exchange(g.graph().nodes, {})) {
    const std::string layer = g.graph().values[node.outputs[0]].name;
    if (node.as<graph::op::Linear>() == nullptr || !layers.contains(layer) || layer.starts_with(names::kVision)) {
      g.graph().nodes.push_back(node);
      continue;
    }
    const Value x{&g, node.inputs[0]};
    const auto times = [&](Value in, Value weight, Value bias = {}) {
      return g.emit(node.op, {in, weight, bias}, {in.rows(), weight.rows().fixed});
    };
    const Value frozen = times(x, {&g, node.inputs[1]}, {&g, node.inputs[2]});
    auto& [down, up] = adapters[layer];
    if (!down) {
      // As in PEFT.
      const double deviation = 1 / std::sqrt(3 * static_cast<double>(x.cols()));
      down = g.constant(random_tensor({settings.lora_rank, x.cols()}, deviation, settings.seed, layer))
                 .named(layer + std::string(kLoraDown));
      up = g.constant(filled_tensor({frozen.cols(), settings.lora_rank}, 0)).named(layer + std::string(kLoraUp));
    }
    const Value update = times(times(x, down) * static_cast<float>(settings.lora_scale()), up);
    g.graph().nodes.push_back({graph::op::Add{}, {frozen.id, update.id}, node.outputs});
  }
  std::swap(g.graph(), graph);
}

graph::Graph loss_graph(Job& job) {
  const graph::Graph& vision = job.policy.model.vision;
  graph::Graph graph = names::build_loss(job.base.config, job.base.weights, vision.max_rows(vision.outputs[0]),
                                         job.policy.processing.action_dim);
  graph::ValueInfo& table = graph.values[graph.find(pi::kTable)];
  table.constant = rows_in_use(table.constant, job.vocabulary);
  table.shape.rows = {table.constant.dims()[0]};
  return graph;
}

bool is_layer(std::string_view name) {
  const std::size_t end = name.find_last_not_of("0123456789");
  return end != std::string_view::npos && name.substr(0, end + 1).ends_with(".layers.");
}

}  // namespace

Objective::Objective(Job& job, const std::string& device, Dumper* dumper)
    : dumper_(dumper),
      vision_(prepare(job.policy.model.vision, job)),
      main_(prepare(loss_graph(job), job)),
      loss_(program_of(device), main_, vision_, job.reporter) {}

aten::Program Objective::program_of(const std::string& device) const {
  aten::Program program{
      .device = device, .main = net_of(main_), .vision = net_of(vision_), .features = main_.inputs[1]};
  if (dumper_ == nullptr) return program;
  dumper_->plan(vision_, main_);
  dumper_->watch(program);
  return program;
}

graph::Graph Objective::prepare(graph::Graph graph, const Job& job) {
  // Those that serving lowers.
  const graph::Layers layers = layers_of(job.policy.model);
  graph::lower_precision(graph, target_of(job.options).precision, layers);
  if (job.settings.mode == "lora") add_lora(graph, layers, job.settings);
  // The other passes fold or join weights, or make nodes that have no gradient.
  for (const auto pass :
       {graph::merge_common_subexpressions, graph::remove_dead_code, graph::fuse_attention, graph::fuse_rope}) {
    pass(graph);
  }
  for (const graph::Node& node : graph.nodes) {
    for (const graph::ValueId id : node.inputs) {
      if (id == graph::kNone) continue;
      const auto& [shape, name, constant] = graph.values[id];
      if (!constant || name.empty() || !is_trained(name, job.settings.mode)) continue;
      parameters_[name] = constant.reshaped({shape.rows.fixed, shape.cols});
    }
  }
  return graph;
}

aten::Net Objective::net_of(const graph::Graph& graph) const {
  // The noise and the time come after the parameters.
  std::map<std::string_view, int> places;
  for (const auto& [name, tensor] : parameters_) places.emplace(name, places.size());
  for (const char* name : {models::kNoiseInput, names::kTimeInput}) places.emplace(name, places.size());
  aten::Net net = aten::net_of(graph);
  for (std::size_t id = 0; id < net.values.size(); ++id) {
    const std::string& name = graph.values[id].name;
    net.values[id].ends_layer = is_layer(name);
    if (!places.contains(name)) continue;
    net.values[id].given = places.at(name);
    net.values[id].is_constant = false;
  }
  return net;
}

void Objective::stage(std::span<const Example* const> batch) {
  aten::Call call{.is_plain = is_plain};
  for (const Example* example : batch) {
    aten::Sample& sample = call.samples.emplace_back();
    sample.feed.counts = {std::ssize(example->patches), std::ssize(example->tokens)};
    for (const graph::ValueId id : main_.inputs) {
      const std::string& name = main_.values[id].name;
      const void*& numbers = sample.feed.inputs.emplace_back();
      if (name == names::kTokensInput) numbers = example->tokens.data();
      if (name == names::kActionsInput) numbers = example->actions.data();
      if (name == models::kStateInput) numbers = example->state.data();
    }
    for (const std::vector<float>& patches : example->patches) sample.views.push_back({.pixels = patches.data()});
  }
  if (dumper_ != nullptr) {
    std::vector<graph::Counts> counts;
    for (const aten::Sample& sample : call.samples) counts.push_back(sample.feed.counts);
    dumper_->begin_pass(counts, std::vector<graph::Counts>(batch.size() * batch[0]->patches.size()));
  }
  loss_.stage(std::move(call));
}

}  // namespace sinew::train
