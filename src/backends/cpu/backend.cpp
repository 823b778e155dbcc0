#include "backends/cpu/backend.h"

#include <cstring>

#include "backends/cpu/binder.h"
#include "base/cores.h"
#include "base/error.h"

namespace sinew::cpu {
namespace {

class Plan final : public graph::Plan {
 public:
  Plan(const graph::Graph& graph, Index max_batch, Runtime runtime, WeightCache& cache, const Reporter& reporter)
      : limits_(graph.limits), max_batch_(max_batch), runtime_(std::move(runtime)) {
    // Packing takes nearly all the time, so progress follows the bytes of the constants.
    std::vector<bool> seen(graph.values.size());
    std::vector<double> bytes_after;
    double bytes = 1;
    for (const graph::Node& node : graph.nodes) {
      for (const graph::ValueId id : node.inputs) {
        if (id == graph::kNone || seen[id] || !graph.is_constant(id)) continue;
        seen[id] = true;
        bytes += static_cast<double>(graph.values[id].constant.byte_size());
      }
      bytes_after.push_back(bytes);
    }

    Binder binder(graph, max_batch, runtime_, cache);
    inputs_ = binder.matrices(graph.inputs);
    outputs_ = binder.matrices(graph.outputs);
    for (const graph::Node& node : graph.nodes) {
      steps_.push_back(std::visit([&](const auto& op) { return cpu::bind(binder, node, op); }, node.op));
      reporter.progress("Loading weights", bytes_after[steps_.size() - 1] / bytes);
    }
    binder.finish();
    offsets_ = binder.offsets();
  }

  void run(std::span<const graph::Sample> batch) override {
    run_watched(batch, [] {});
  }

  const void* numbers_of(graph::ValueId id) const override {
    if (runtime_.on_demand.contains(id)) return runtime_.on_demand.at(id)();
    return runtime_.arena.data() + offsets_[id];
  }
  Index arena_bytes() const override { return runtime_.arena_bytes; }

  void run_watched(std::span<const graph::Sample> batch, const std::function<void()>& tick) override {
    ensure(!batch.empty() && std::ssize(batch) <= max_batch_, "a batch must fit its plan");
    for (const graph::Sample& sample : batch) check(sample);
    for (auto& [shape, layout] : runtime_.layouts) layout.update(batch);

    for_each_copy(inputs_, batch, [&](Index s, Index i) {
      std::memcpy(inputs_[i][{s, 0}], batch[s].inputs[i], bytes_of(inputs_[i], s));
    });
    tick();
    for (const Step& step : steps_) {
      step();
      tick();
    }
    for_each_copy(outputs_, batch, [&](Index s, Index i) {
      std::memcpy(batch[s].outputs[i], outputs_[i][{s, 0}], bytes_of(outputs_[i], s));
    });
  }

 private:
  template <class Copy>
  void for_each_copy(const std::vector<Matrix>& matrices, std::span<const graph::Sample> batch,
                     const Copy& copy) const {
    const Index count = std::ssize(matrices);
    runtime_.pool->run(std::ssize(batch) * count,
                       [&](Index task, int /*thread*/) { copy(task / count, task % count); });
  }

  static Index bytes_of(const Matrix& matrix, Index sample) {
    return matrix.rows->count(sample) * matrix.cols * Index{sizeof(float)};
  }

  void check(const graph::Sample& sample) const {
    ensure(sample.inputs.size() == inputs_.size() && sample.outputs.size() == outputs_.size(),
           "a sample must have the graph's inputs and outputs");
    for (std::size_t i = 0; i < limits_.size(); ++i) {
      ensure(sample.counts[i] >= std::min<Index>(1, limits_[i]) && sample.counts[i] <= limits_[i],
             "a sample's counts must lie within the graph's limits");
    }
  }

  graph::Counts limits_;
  Index max_batch_;
  Runtime runtime_;
  std::vector<Matrix> inputs_;
  std::vector<Matrix> outputs_;
  std::vector<Step> steps_;
  std::vector<Index> offsets_;
};

}  // namespace

Backend::Backend(int threads, const Kernels& kernels, WeightCache cache) : kernels_(kernels), cache_(std::move(cache)) {
  pool_ = std::make_shared<ThreadPool>(threads == 0 ? available_cores() : threads);
  pool_->pin_workers();
}

std::unique_ptr<graph::Plan> Backend::compile(const graph::Graph& graph, Index max_batch, const Reporter& reporter) {
  return std::make_unique<Plan>(graph, max_batch, Runtime{kernels_, pool_}, cache_, reporter);
}

}  // namespace sinew::cpu
