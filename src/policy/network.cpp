#include "policy/network.h"

#include <cstring>

#include "base/stopwatch.h"
#include "base/text.h"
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
                 std::span<const std::string> disabled_passes, graph::Backend& backend, const Reporter& reporter,
                 Index max_batch) {
  graph::Layers layers = layers_of(model);
  std::erase_if(layers, [&](const std::string& layer) { return recipe.float_layers.contains(layer); });
  const auto prepared = [&](graph::Graph graph) {
    (use == Use::probe ? graph::add_probes : graph::lower_precision)(graph, recipe.precision, layers);
    run_passes(graph, backend, disabled_passes);
    return graph;
  };

  const graph::Graph whole = prepared(model.graph);
  std::vector<graph::ValueId> moving;
  for (const graph::ValueId id : whole.inputs) {
    if (!is_one_of(whole.values[id].name, models::kDenoisingInputs)) continue;
    moving.push_back(id);
    denoising_inputs_.push_back(whole.values[id].name);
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
    stage->plan = backend.compile(stage->graph, max_batch * (stage == &vision_ ? model.cameras : 1),
                                  {reporter.on_warning, progress});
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

void Network::see(std::span<const Call> batch) {
  std::vector<graph::Sample> images;
  for (const auto& [inputs, noise, memory] : batch) {
    memory->reuse.cameras = 0;
    for (const View& view : inputs->views) {
      Memo& memo = memory->cameras[view.camera];
      if (holds(memo, view.feed)) {
        ++memory->reuse.cameras;
      } else {
        add_inputs(view.feed, images.emplace_back(vision_.sample_into(memo, view.feed.counts)));
      }
    }
  }
  if (!images.empty()) vision_.plan->run(images);
  for (const auto& [inputs, noise, memory] : batch) {
    for (const View& view : inputs->views) memory->cameras[view.camera].feed = view.feed;
  }
}

void Network::read(std::span<const Call> batch) {
  std::vector<graph::Sample> samples;
  std::vector<Feed> feeds;
  for (const auto& [inputs, noise, memory] : batch) {
    std::vector<float> features;
    for (const View& view : inputs->views) {
      const std::span<const float> own = vision_.output(memory->cameras[view.camera], 0);
      features.insert(features.end(), own.begin(), own.end());
    }
    Feed& feed = feeds.emplace_back(inputs->feed);
    feed.tensors.insert(feed.tensors.begin(), {{std::ssize(features)}, features});
    memory->reuse.prefix = holds(memory->prefix, feed);
    if (!memory->reuse.prefix) add_inputs(feed, samples.emplace_back(prefix_.sample_into(memory->prefix, feed.counts)));
  }
  if (!samples.empty()) prefix_.plan->run(samples);
  for (std::size_t i = 0; i < batch.size(); ++i) batch[i].memory->prefix.feed = std::move(feeds[i]);
}

void Network::denoise(std::span<const Call> batch) {
  std::vector<graph::Sample> samples;
  for (const auto& [inputs, noise, memory] : batch) {
    graph::Sample& sample = samples.emplace_back(denoising_.sample_into(memory->denoising, inputs->feed.counts));
    for (const std::string& name : denoising_inputs_) {
      sample.inputs.push_back(name == models::kNoiseInput ? std::as_bytes(noise).data()
                                                          : inputs->denoising.at(name).data());
    }
    for (Index i = 0; i < prefix_.first_probe; ++i) sample.inputs.push_back(memory->prefix.outputs[i].data());
  }
  denoising_.plan->run(samples);
}

Network::Seconds Network::run(std::span<const Call> batch) {
  Stopwatch watch;
  Seconds seconds;
  see(batch);
  seconds.vision = watch.lap();
  read(batch);
  seconds.prefix = watch.lap();
  denoise(batch);
  seconds.denoising = watch.lap();
  return seconds;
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
