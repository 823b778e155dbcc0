#include "backends/torch/backend.h"

#include "backends/torch/executable.h"

namespace sinew::aten {
namespace {

class Plan final : public graph::Plan {
 public:
  Plan(Program program, const graph::Graph& graph, const Reporter& reporter)
      : max_batch_(program.buckets[0].batch), executable_(std::move(program), graph, {}, reporter) {}

  void run(std::span<const graph::Sample> batch) override {
    ensure(!batch.empty() && std::ssize(batch) <= max_batch_, "a batch must fit its plan");
    Call call;
    for (const graph::Sample& sample : batch) {
      call.samples.push_back({{sample.counts, sample.inputs}, {}, sample.outputs});
    }
    executable_.run(std::move(call));
  }

 private:
  Index max_batch_;
  Executable executable_;
};

}  // namespace

std::unique_ptr<graph::Plan> Backend::compile(const graph::Graph& graph, Index max_batch, const Reporter& reporter) {
  Program program{
      .device = device_, .threads = threads_, .main = net_of(graph), .buckets = {{max_batch, graph.limits}}};
  return std::make_unique<Plan>(std::move(program), graph, reporter);
}

}  // namespace sinew::aten
