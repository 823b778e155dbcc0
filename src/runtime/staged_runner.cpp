#include "runtime/staged_runner.h"

#include <future>

#include "base/digest.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "graph/memory_plan.h"
#include "graph/stages.h"
#include "runtime/traced_run.h"
#include "trace/session.h"

namespace sinew {
namespace {

bool has_result_for(const StageCache& cache, const graph::Counts& counts, const std::vector<Tensor>& inputs) {
  return cache.inputs && cache.counts == counts && std::ranges::equal(*cache.inputs, inputs, has_same_bytes);
}

std::string_view bytes_of(const std::vector<float>& values) {
  return as_chars(std::as_bytes(std::span(values)).data(), values.size() * sizeof(float));
}

/// Packing takes nearly all of the loading time, so progress follows the size of the weights that are packed.
double packed_bytes(const graph::Graph& graph) {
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

/// Returns the patches of every view in the batch, in order.
std::vector<std::vector<float>> render_views(std::span<const Runner::Call> batch, ThreadPool* pool) {
  // A pool's tasks must not throw, so these keep their exceptions for later.
  std::vector<std::packaged_task<std::vector<float>()>> tasks;
  for (const Runner::Call& call : batch) {
    for (const CameraView& view : call.inputs->views) tasks.emplace_back([&view] { return view.patches(); });
  }
  ThreadPool alone(1);
  (pool != nullptr ? *pool : alone).run(std::ssize(tasks), [&](Index i, int /*thread*/) { tasks[i](); });
  std::vector<std::vector<float>> rendered;
  for (auto& task : tasks) rendered.push_back(task.get_future().get());
  return rendered;
}

}  // namespace

StagedRunner::StagedRunner(const RunnerSpec& spec, graph::Backend& compiler, DeviceStatus status, ThreadPool* pool)
    : dumper_(spec.dumper), status_(std::move(status)), pool_(pool), feature_inputs_(spec.model.feature_inputs) {
  const Model& model = spec.model;
  const graph::Graph whole = spec.optimize(model.graph, compiler);
  std::vector<graph::ValueId> moving;
  std::ranges::copy_if(whole.inputs, std::back_inserter(moving),
                       [&](graph::ValueId id) { return is_one_of(whole.values[id].name, model.denoising_inputs); });
  graph::Stages stages = split_stages(whole, moving);
  vision_ = {.graph = spec.optimize(model.vision, compiler), .results = std::ssize(feature_inputs_)};
  if (dumper_ != nullptr) dumper_->plan(vision_.graph, whole);
  prefix_ = {.graph = std::move(stages.steady), .results = std::ssize(stages.moving.inputs) - std::ssize(moving)};
  denoising_ = {.graph = std::move(stages.moving), .results = 1};

  const double total = packed_bytes(vision_.graph) + packed_bytes(prefix_.graph) + packed_bytes(denoising_.graph);
  double done = 0;
  for (Stage* stage : {&vision_, &prefix_, &denoising_}) {
    const double bytes = packed_bytes(stage->graph);
    const auto progress = [&](const std::string& task, double part) {
      spec.reporter.progress(task, (done + part * bytes) / total);
    };
    stage->plan = compiler.compile(stage->graph, spec.max_batch * (stage == &vision_ ? model.cameras : 1),
                                   {spec.reporter.on_warning, progress});
    done += bytes;
  }
}

graph::Sample StagedRunner::Stage::sample_into(StageCache& cache, const graph::Counts& counts,
                                               std::span<const Tensor> inputs) const {
  cache.inputs.reset();
  cache.counts = counts;
  graph::Sample sample{counts};
  for (const Tensor& tensor : inputs) sample.inputs.push_back(tensor.data());
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    if (i == cache.outputs.size()) cache.outputs.emplace_back(max_bytes(graph, graph.outputs[i], 1));
    sample.outputs.push_back(cache.outputs[i].data());
  }
  return sample;
}

std::span<const float> StagedRunner::Stage::output(const StageCache& cache, Index index) const {
  const graph::Shape& shape = graph.shape(graph.outputs[index]);
  return {reinterpret_cast<const float*>(cache.outputs[index].data()),
          static_cast<std::size_t>(shape.rows.at(cache.counts) * shape.cols)};
}

void StagedRunner::run_vision(std::span<const Call> batch) {
  const trace::Phase phase("vision");
  std::vector<graph::Sample> images;
  std::vector<std::tuple<StageCache*, std::vector<Tensor>, std::vector<float>>> computed;
  std::vector<std::vector<float>> rendered = render_views(batch, pool_);
  auto next = rendered.begin();
  for (const Call& call : batch) {
    call.cache->reuse.cameras = 0;
    for (const CameraView& view : call.inputs->views) {
      std::vector<float>& patches = *next++;
      std::vector<Tensor> inputs;
      for (const graph::ValueId id : std::span(vision_.graph.inputs).subspan(1)) {
        inputs.push_back(view.feed.tensors.at(vision_.graph.values[id].name));
      }
      StageCache& cache = call.cache->cameras[view.camera];
      if (has_result_for(cache, view.feed.counts, inputs) && bytes_of(cache.patches) == bytes_of(patches)) {
        ++call.cache->reuse.cameras;
        continue;
      }
      graph::Sample& image = images.emplace_back(vision_.sample_into(cache, view.feed.counts, inputs));
      image.inputs.insert(image.inputs.begin(), patches.data());
      computed.emplace_back(&cache, std::move(inputs), std::move(patches));
    }
  }
  if (!images.empty()) run_traced(*vision_.plan, vision_.graph, images, dumper_, ModelGraph::vision);
  for (auto& [cache, inputs, patches] : computed) {
    cache->inputs = std::move(inputs);
    cache->patches = std::move(patches);
  }
}

Tensor StagedRunner::features_of(const Call& call, Index output) const {
  std::vector<float> features;
  for (const CameraView& view : call.inputs->views) {
    const std::span<const float> own = vision_.output(call.cache->cameras[view.camera], output);
    features.insert(features.end(), own.begin(), own.end());
  }
  return {{std::ssize(features)}, features};
}

void StagedRunner::run_prefix(std::span<const Call> batch) {
  const trace::Phase phase("prefix");
  std::vector<graph::Sample> samples;
  std::vector<std::vector<Tensor>> all_inputs;
  for (const Call& call : batch) {
    const Feed& feed = call.inputs->feed;
    std::vector<Tensor>& inputs = all_inputs.emplace_back();
    for (const graph::ValueId id : prefix_.graph.inputs) {
      const std::string& name = prefix_.graph.values[id].name;
      const Index feature = std::ranges::find(feature_inputs_, name) - feature_inputs_.begin();
      inputs.push_back(feature < vision_.results ? features_of(call, feature) : feed.tensors.at(name));
    }
    call.cache->reuse.prefix = has_result_for(call.cache->prefix, feed.counts, inputs);
    if (!call.cache->reuse.prefix) samples.push_back(prefix_.sample_into(call.cache->prefix, feed.counts, inputs));
  }
  if (!samples.empty()) run_traced(*prefix_.plan, prefix_.graph, samples, dumper_, ModelGraph::main);
  for (std::size_t i = 0; i < batch.size(); ++i) batch[i].cache->prefix.inputs = std::move(all_inputs[i]);
}

void StagedRunner::run_denoising(std::span<const Call> batch) {
  const trace::Phase phase("denoising");
  const graph::Graph& graph = denoising_.graph;
  std::vector<graph::Sample> samples;
  for (const Call& call : batch) {
    graph::Sample sample = denoising_.sample_into(call.cache->denoising, call.inputs->feed.counts, {});
    for (const graph::ValueId id : std::span(graph.inputs).first(graph.inputs.size() - prefix_.results)) {
      sample.inputs.push_back(call.input(graph.values[id].name));
    }
    for (Index i = 0; i < prefix_.results; ++i) sample.inputs.push_back(call.cache->prefix.outputs[i].data());
    samples.push_back(std::move(sample));
  }
  run_traced(*denoising_.plan, graph, samples, dumper_, ModelGraph::main);
}

std::optional<Runner::StageSeconds> StagedRunner::run(std::span<const Call> batch) {
  if (describer_) describer_->describe(*this, batch);
  Stopwatch watch;
  StageSeconds seconds;
  run_vision(batch);
  seconds.vision = watch.lap();
  run_prefix(batch);
  seconds.prefix = watch.lap();
  run_denoising(batch);
  seconds.denoising = watch.lap();
  return seconds;
}

void StagedRunner::for_each_probe(const SessionCache& cache,
                                  const std::function<void(const std::string&, std::span<const float>)>& visit) const {
  const auto visit_stage = [&](const Stage& stage, const StageCache& own) {
    for (Index i = stage.results; i < std::ssize(stage.graph.outputs); ++i) {
      visit(stage.graph.values[stage.graph.outputs[i]].name, stage.output(own, i));
    }
  };
  for (const auto& [name, camera] : cache.cameras) visit_stage(vision_, camera);
  visit_stage(prefix_, cache.prefix);
  visit_stage(denoising_, cache.denoising);
}

}  // namespace sinew
