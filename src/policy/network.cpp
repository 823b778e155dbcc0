#include "policy/network.h"

#include <cstring>

#include "graph/memory_plan.h"
#include "graph/passes/passes.h"
#include "graph/stages.h"

namespace sinew {
namespace {

bool holds(const Memo& memo, const Feed& feed) {
  const auto is_same = [](const Tensor& a, const Tensor& b) {
    return a.byte_size() == b.byte_size() && std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
  };
  return memo.feed && memo.feed->counts == feed.counts && std::ranges::equal(memo.feed->tensors, feed.tensors, is_same);
}

void add_inputs(const Feed& feed, graph::Sample& sample) {
  for (const Tensor& tensor : feed.tensors) sample.inputs.push_back(tensor.data());
}

double linear_bytes(const graph::Graph& graph) {
  std::set<graph::ValueId> constants;
  for (const graph::Node& node : graph.nodes) {
    if (node.as<graph::op::Gather>() == nullptr) constants.insert(node.inputs.begin(), node.inputs.end());
  }
  Index bytes = 1;
  for (const graph::ValueId id : constants) {
    if (id != graph::kNone && graph.is_constant(id)) bytes += graph.values[id].constant.byte_size();
  }
  return static_cast<double>(bytes);
}

}  // namespace

void Memory::forget() {
  for (auto& [name, camera] : cameras) camera.feed.reset();
  prefix.feed.reset();
}

Network::Network(const models::Model& model, const Recipe& recipe, Use use,
                 std::span<const std::string> disabled_passes, graph::Backend& backend, const Reporter& reporter) {
  graph::Layers layers = layers_of(model);
  std::erase_if(layers, [&](const std::string& layer) { return recipe.float_layers.contains(layer); });
  const auto prepared = [&](graph::Graph graph) {
    (use == Use::probe ? graph::add_probes : graph::lower_precision)(graph, recipe.precision, layers);
    run_passes(graph, backend, disabled_passes);
    return graph;
  };

  const graph::Graph whole = prepared(model.graph);
  std::vector<graph::ValueId> moving = {whole.inputs[0]};
  if (const auto state = std::ranges::find(whole.inputs, whole.find("state")); state != whole.inputs.end()) {
    moving.push_back(*state);
    state_ = state - whole.inputs.begin() - 2;
  }
  graph::Stages stages = split_stages(whole, moving);
  vision_ = {.graph = prepared(model.vision), .first_probe = 1};
  prefix_ = {.graph = std::move(stages.steady), .first_probe = std::ssize(stages.moving.inputs) - std::ssize(moving)};
  denoising_ = {.graph = std::move(stages.moving), .first_probe = 1};

  const double total = linear_bytes(vision_.graph) + linear_bytes(prefix_.graph) + linear_bytes(denoising_.graph);
  double done = 0;
  for (Stage* stage : {&vision_, &prefix_, &denoising_}) {
    const double bytes = linear_bytes(stage->graph);
    const auto progress = [&](const std::string& task, double part) {
      reporter.progress(task, (done + part * bytes) / total);
    };
    stage->plan = backend.compile(stage->graph, stage == &vision_ ? model.cameras : 1, {reporter.on_warning, progress});
    done += bytes;
  }
}

graph::Sample Network::Stage::sample_into(Memo& memo, const graph::Counts& counts) const {
  memo.feed.reset();
  memo.counts = counts;
  graph::Sample sample{counts};
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    if (i == memo.outputs.size()) memo.outputs.emplace_back(max_bytes(graph, graph.outputs[i], 1));
    sample.outputs.push_back(memo.outputs[i].data());
  }
  return sample;
}

std::span<const float> Network::Stage::output(const Memo& memo, Index index) const {
  const graph::Shape& shape = graph.shape(graph.outputs[index]);
  return {reinterpret_cast<const float*>(memo.outputs[index].data()),
          static_cast<std::size_t>(shape.rows.at(memo.counts) * shape.cols)};
}

Tensor Network::see(const std::vector<View>& views, Memory& memory) {
  std::vector<graph::Sample> batch;
  for (const View& view : views) {
    Memo& memo = memory.cameras[view.camera];
    if (!holds(memo, view.feed)) add_inputs(view.feed, batch.emplace_back(vision_.sample_into(memo, view.feed.counts)));
  }
  if (!batch.empty()) vision_.plan->run(batch);
  memory.reuse.cameras = static_cast<int>(views.size() - batch.size());

  std::vector<float> features;
  for (const View& view : views) {
    Memo& memo = memory.cameras[view.camera];
    memo.feed = view.feed;
    const std::span<const float> own = vision_.output(memo, 0);
    features.insert(features.end(), own.begin(), own.end());
  }
  return {{std::ssize(features)}, features};
}

std::span<const float> Network::run(const Inputs& inputs, std::span<const float> noise, Memory& memory) {
  Feed steady = inputs.feed;
  if (state_) steady.tensors.erase(steady.tensors.begin() + *state_);
  steady.tensors.insert(steady.tensors.begin(), see(inputs.views, memory));
  memory.reuse.prefix = holds(memory.prefix, steady);
  if (!memory.reuse.prefix) {
    graph::Sample sample = prefix_.sample_into(memory.prefix, steady.counts);
    add_inputs(steady, sample);
    prefix_.plan->run({&sample, 1});
    memory.prefix.feed = steady;
  }

  graph::Sample sample = denoising_.sample_into(memory.denoising, steady.counts);
  sample.inputs = {noise.data()};
  if (state_) sample.inputs.push_back(inputs.feed.tensors[*state_].data());
  for (Index i = 0; i < prefix_.first_probe; ++i) sample.inputs.push_back(memory.prefix.outputs[i].data());
  denoising_.plan->run({&sample, 1});
  return denoising_.output(memory.denoising, 0);
}

void Network::for_each_probe(const Memory& memory,
                             const std::function<void(const std::string&, std::span<const float>)>& visit) const {
  const auto visit_stage = [&](const Stage& stage, const Memo& memo) {
    for (Index i = stage.first_probe; i < std::ssize(stage.graph.outputs); ++i) {
      visit(stage.graph.values[stage.graph.outputs[i]].name, stage.output(memo, i));
    }
  };
  for (const auto& [name, camera] : memory.cameras) visit_stage(vision_, camera);
  visit_stage(prefix_, memory.prefix);
  visit_stage(denoising_, memory.denoising);
}

double Network::count_flops(const Inputs& inputs, std::optional<graph::Precision> only) const {
  double flops = graph::count_flops(prefix_.graph, inputs.feed.counts, only);
  for (const View& view : inputs.views) flops += graph::count_flops(vision_.graph, view.feed.counts, only);
  return flops + graph::count_flops(denoising_.graph, inputs.feed.counts, only);
}

}  // namespace sinew
