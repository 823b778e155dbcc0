#pragma once

#include <functional>
#include <memory>

#include "base/thread_pool.h"
#include "runtime/ceilings.h"

namespace sinew {

/// Runs a model as three plans whose results stay on the host: the vision tower, the prefix and the denoising. A stage
/// is skipped when a session's cache already holds its result.
class StagedRunner final : public Runner {
 public:
  /// With a `pool`, the cameras' images are rendered at the same time.
  StagedRunner(const RunnerSpec& spec, graph::Backend& compiler, DeviceStatus status = {}, ThreadPool* pool = nullptr);

  std::optional<StageSeconds> run(std::span<const Call> batch) override;
  std::span<const float> actions(const SessionCache& cache) const override {
    return denoising_.output(cache.denoising, 0);
  }
  std::vector<const graph::Graph*> graphs() const override {
    return {&vision_.graph, &prefix_.graph, &denoising_.graph};
  }
  DeviceStatus status() const override { return status_; }

  /// Calls `visit(layer, values)` for each of the last call's probes.
  void for_each_probe(const SessionCache& cache,
                      const std::function<void(const std::string&, std::span<const float>)>& visit) const;

  /// Makes Sinew's profiler record the roofline of each stage.
  void describe_calls(const RunnerSpec& spec, Roofline& roofline) { describer_.emplace(spec, *this, roofline); }

 private:
  struct Stage {
    graph::Graph graph;
    std::unique_ptr<graph::Plan> plan;
    Index results = 0;  ///< The first `results` outputs are results, and the rest are probes.

    /// Returns a sample that reads `inputs` and writes into the cache, which it invalidates.
    graph::Sample sample_into(StageCache& cache, const graph::Counts& counts, std::span<const Tensor> inputs) const;
    std::span<const float> output(const StageCache& cache, Index index) const;
  };

  void run_vision(std::span<const Call> batch);
  void run_prefix(std::span<const Call> batch);
  void run_denoising(std::span<const Call> batch);
  /// Joins one output of the vision graph over the call's cameras.
  Tensor features_of(const Call& call, Index output) const;

  std::optional<RunDescriber> describer_;
  Dumper* dumper_;
  DeviceStatus status_;
  ThreadPool* pool_;
  std::vector<std::string> feature_inputs_;
  Stage vision_;
  Stage prefix_;
  Stage denoising_;  ///< Its inputs are the model's denoising inputs, and then the prefix's results.
};

}  // namespace sinew
