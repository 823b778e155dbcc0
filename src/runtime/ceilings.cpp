#include "runtime/ceilings.h"

#include "base/cores.h"
#include "trace/recorder.h"

namespace sinew {
namespace {

/// Weights that fit in the cache are not read from memory, and measuring it takes a second.
double bandwidth_for(const Runner& runner, Roofline& roofline) {
  constexpr Index kCacheBytes = 64 * kMiB;
  Index bytes = 0;
  for (const graph::Graph* graph : runner.graphs()) {
    for (const graph::Node& node : graph->nodes) bytes += count_weight_bytes(*graph, node);
  }
  return bytes > kCacheBytes ? roofline.measure_bandwidth(0.2) : HUGE_VAL;
}

}  // namespace

double Ceilings::peak(graph::Precision precision) {
  if (!peaks_.contains(precision)) peaks_[precision] = roofline_.measure_peak(precision, trial_seconds_, {}).best;
  return peaks_[precision];
}

std::vector<double> Ceilings::shortest_seconds(const Runner& runner, const ModelInputs& inputs) {
  const std::vector<const graph::Graph*> graphs = runner.graphs();
  std::vector<double> seconds(graphs.size());
  runner.for_each_node(inputs, [&](const graph::Graph& graph, const graph::Node& node, const graph::Counts& counts) {
    const auto [precision, factor] = roofline_.work_of(graph, node);
    // The cameras form one batch, so they share one reading of the weights.
    const auto sharers = static_cast<double>(&graph == graphs[0] ? inputs.views.size() : 1);
    seconds[std::ranges::find(graphs, &graph) - graphs.begin()] +=
        std::max(count_flops(graph, node, counts) * factor / peak(precision),
                 static_cast<double>(count_weight_bytes(graph, node)) / sharers / bandwidth_);
  });
  return seconds;
}

RunDescriber::RunDescriber(const RunnerSpec& spec, const Runner& runner, Roofline& roofline)
    : ceilings_(roofline, bandwidth_for(runner, roofline), /*trial_seconds=*/0.05) {
  for (const graph::Graph* graph : runner.graphs()) {
    for (const graph::Node& node : graph->nodes) ceilings_.peak(roofline.work_of(*graph, node).precision);
  }
  const graph::Precision own = spec.recipe.precision;
  settings_ = fmt::format(R"("precision":"{}","steps":{},"threads":{},"cores":{})", name_of(own), spec.model.steps,
                          runner.status().threads, available_cores());
  // The next precision down risks the least accuracy.
  for (const graph::Precision lower : {graph::Precision::bf16, graph::Precision::int8}) {
    if (own == lower || own == graph::Precision::int8 || !roofline.is_accelerated(lower)) continue;
    settings_ += fmt::format(R"(,"faster_precision":"{}","speedup":{:.2f})", name_of(lower),
                             ceilings_.peak(lower) / ceilings_.peak(roofline.computed_in(own)));
    break;
  }
}

void RunDescriber::describe(const Runner& runner, std::span<const Runner::Call> batch) {
  trace::Recorder* recorder = trace::active_recorder();
  if (recorder == nullptr || recorder->has_description()) return;
  const std::vector<double> seconds = ceilings_.shortest_seconds(runner, *batch[0].inputs);
  recorder->describe(fmt::format(R"({},"cameras":{},"vision":{:.3f},"prefix":{:.3f},"denoising":{:.3f})", settings_,
                                 batch[0].inputs->views.size(), 1e6 * seconds[0], 1e6 * seconds[1], 1e6 * seconds[2]));
}

}  // namespace sinew
