#include "train/objective.h"

#include <ranges>

#include "backends/registry.h"
#include "checkpoints/deferred.h"
#include "graph/builder.h"
#include "graph/passes/passes.h"
#include "graph/precision.h"
#include "train/disk_space.h"
#include "train/weights.h"

namespace sinew::train {
namespace {

using graph::Value;

bool is_trained(const std::string& weight, const Job& job) {
  const auto entry = job.base.weights.entries().find(weight);
  if (entry != job.base.weights.entries().end() && entry->second.origin && !entry->second.origin->put_back) {
    return false;
  }
  return job.settings.from_scratch || weight.ends_with(kLoraDown) || weight.ends_with(kLoraUp) ||
         job.trainable->is_trained(weight, job.settings.mode);
}

/// Adds a low-rank adapter to each of these linear layers.
void add_lora(graph::Graph& graph, const graph::Layers& layers, const Settings& settings) {
  graph::Builder g;
  std::swap(g.graph(), graph);
  std::map<std::string, std::pair<Value, Value>> adapters;
  for (const graph::Node& node : std::exchange(g.graph().nodes, {})) {
    const std::string layer = g.graph().values[node.outputs[0]].name;
    if (node.as<graph::op::Linear>() == nullptr || !layers.contains(layer)) {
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
      // The adapters start as they do in PEFT.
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

GraphPair loss_graphs(const Job& job) {
  GraphPair loss = job.trainable->loss_graphs(job.policy);
  if (!job.policy.model.reads_prompt()) return loss;
  graph::ValueInfo& table = loss.main.values[loss.main.find(job.base.token_embeddings)];
  table.constant = rows_in_use(table.constant, job.vocabulary);
  table.shape.rows = {table.constant.dims()[0]};
  return loss;
}

/// Returns the bytes that this rank may cache, which are none if no frame would be used again unchanged.
Index cache_budget(const Job& job, const TensorMap& parameters, const Learner& learner) {
  const Settings& s = job.settings;
  const Index batch = s.total_batch.value_or((s.batch_size == 0 ? kLargestAutomaticBatch : s.batch_size) *
                                             s.accumulate * learner.ranks);
  if (s.augments || s.steps <= job.episodes.training.frames() / batch) return 0;
  return static_cast<Index>(bytes_for_cache(job, parameters)) / learner.ranks_on_host;
}

}  // namespace

Objective::Objective(const Job& job, const Learner& learner, Dumper* dumper) : job_(job), whole_(loss_graphs(job)) {
  prepare(whole_.vision);
  prepare(whole_.main);
  // A dump shows every module in every step, so it needs the whole graph.
  if (dumper == nullptr) start_cache(learner);
  std::vector<std::string> given;
  for (const auto& [name, tensor] : parameters_) given.push_back(name);
  given.insert(given.end(), {kNoiseInput, kTimeInput});
  const GraphPair& trained = cut_ ? cut_->trained : whole_;
  LossSpec spec{trained.vision, trained.main, trained.features, given, job.reporter, dumper};
  const std::vector<LengthVariable>& variables = job.policy.model.variables;
  if (const auto prompt = std::ranges::find(variables, LengthVariable::prompt_tokens); prompt != variables.end()) {
    spec.prompt_variable = prompt - variables.begin();
  }
  loss_ = learner.device->load_loss(spec);
}

void Objective::start_cache(const Learner& learner) {
  const Index budget = cache_budget(job_, parameters_, learner);
  if (budget == 0) return;
  const auto names = std::views::keys(parameters_);
  cut_ = find_frozen_cut(whole_, {names.begin(), names.end()}, job_.policy.model.graph,
                         job_.example_without_images(job_.draw_at(0)),
                         static_cast<double>(budget) / static_cast<double>(job_.episodes.training.frames()));
  if (cut_) cache_ = std::make_unique<FrozenCache>(*cut_, job_, learner, budget);
}

Example Objective::example(const Draw& draw, data::Decoder& decoder) const {
  std::optional<Example> cached = cache_ ? cache_->find(draw) : std::nullopt;
  return cached ? *std::move(cached) : job_.example(draw, decoder);
}

void Objective::stage(std::span<Example> batch) {
  std::vector<const LossInputs*> inputs;
  for (Example& example : batch) {
    if (cache_) cache_->complete(example, uses_fused_operators);
    inputs.push_back(&example);
  }
  loss_->stage(inputs, uses_fused_operators);
}

Dims Objective::noise_dims() const {
  const graph::ValueId noise = whole_.main.find(kNoiseInput);
  return noise == graph::kNone ? Dims{0, 0} : Dims{whole_.main.max_rows(noise), whole_.main.shape(noise).cols};
}

Tuning Objective::tuning_of(const std::string& parameter) const {
  const Tuning own = job_.trainable->tuning_of(parameter);
  const auto entry = job_.base.weights.entries().find(parameter);
  const auto origin = entry != job_.base.weights.entries().end() ? entry->second.origin : std::nullopt;
  // Adam moves each of a sum's terms by a whole step, whereas weight decay shrinks the sum only once.
  const double terms = origin ? static_cast<double>(origin->terms) : 1;
  return {own.rate * terms, own.decay / terms};
}

void Objective::prepare(graph::Graph& graph) {
  // Training lowers the precision of the same layers as serving does.
  graph::Layers layers = layers_of(job_.policy.model);
  graph::lower_precision(graph, {target_of(job_.options).precision, layers});
  if (job_.settings.mode == "lora") {
    std::erase_if(layers, [&](const std::string& layer) { return !job_.trainable->takes_lora(layer); });
    add_lora(graph, layers, job_.settings);
  }
  // The other passes fold or join weights, or make nodes that have no gradient.
  for (const auto pass : {graph::merge_common_subexpressions, graph::remove_dead_code, graph::fuse_attention,
                          graph::fuse_rope, graph::fuse_convolutions}) {
    pass(graph);
  }
  for (const graph::Node& node : graph.nodes) {
    for (const graph::ValueId id : node.inputs) {
      if (id == graph::kNone) continue;
      const auto& [shape, name, constant] = graph.values[id];
      if (!constant || name.empty() || !is_trained(name, job_)) continue;
      parameters_[name] = constant.reshaped({shape.rows.fixed, shape.cols});
    }
  }
}

}  // namespace sinew::train
