#include "backends/cpu/backend.h"

#include <chrono>

#include "backends/cpu/binder.h"
#include "base/error.h"

namespace sinew::cpu {
namespace {

class Plan final : public graph::Plan {
 public:
  Plan(const graph::Graph& graph, Index max_batch, Runtime runtime, const Reporter& reporter)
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

    Binder binder(graph, max_batch, runtime_);
    inputs_ = binder.matrices(graph.inputs);
    outputs_ = binder.matrices(graph.outputs);
    for (const graph::Node& node : graph.nodes) {
      steps_.push_back(std::visit([&](const auto& op) { return cpu::bind(binder, node, op); }, node.op));
      reporter.progress("Loading weights", bytes_after[steps_.size() - 1] / bytes);
    }
    binder.finish();
  }

  void run(std::span<const graph::Sample> batch) override {
    ensure(!batch.empty() && std::ssize(batch) <= max_batch_, "a batch must fit its plan");
    for (const graph::Sample& sample : batch) check(sample);
    for (auto& [shape, layout] : runtime_.layouts) layout.update(batch);

    for (Index s = 0; s < std::ssize(batch); ++s) {
      for (std::size_t i = 0; i < inputs_.size(); ++i) {
        std::memcpy(inputs_[i][{s, 0}], batch[s].inputs[i], bytes_of(inputs_[i], s));
      }
    }
    for (const Step& step : steps_) step();
    for (Index s = 0; s < std::ssize(batch); ++s) {
      for (std::size_t i = 0; i < outputs_.size(); ++i) {
        std::memcpy(batch[s].outputs[i], outputs_[i][{s, 0}], bytes_of(outputs_[i], s));
      }
    }
  }

 private:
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
};

}  // namespace

Backend::Backend(int threads, std::string_view simd) : kernels_(select_kernels(simd)) {
  if (threads < 0 || threads > kMaxThreads) fail("threads must be from 1 to {}, but is {}", kMaxThreads, threads);
  pool_ = std::make_shared<ThreadPool>(threads == 0 ? available_cpus() : threads);
}

std::unique_ptr<graph::Plan> Backend::compile(const graph::Graph& graph, Index max_batch, const Reporter& reporter) {
  return std::make_unique<Plan>(graph, max_batch, Runtime{kernels_, pool_}, reporter);
}

int Backend::threads() const { return pool_->threads(); }
std::string_view Backend::simd() const { return kernels_.name; }

double Backend::measure_peak_flops() {
  using Clock = std::chrono::steady_clock;
  constexpr Index kRounds = 250'000;  // About half a millisecond.
  const Index tasks = Index{40} * threads();
  const double flops = static_cast<double>(tasks) * kernels_.saturate(kRounds);
  double best = 0;
  for (const auto end = Clock::now() + std::chrono::seconds(1); Clock::now() < end;) {
    const auto start = Clock::now();
    pool_->run(tasks, [&](Index /*task*/, int /*thread*/) { kernels_.saturate(kRounds); });
    best = std::max(best, flops / std::chrono::duration<double>(Clock::now() - start).count());
  }
  return best;
}

}  // namespace sinew::cpu
