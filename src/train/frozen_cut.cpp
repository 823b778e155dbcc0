#include "train/frozen_cut.h"

#include "base/text.h"
#include "graph/builder.h"
#include "graph/stages.h"
#include "runtime/model.h"

namespace sinew::train {
namespace {

std::vector<graph::ValueId> parameters_in(const graph::Graph& graph, const std::set<std::string>& parameters) {
  std::vector<graph::ValueId> ids;
  for (graph::ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (graph.is_constant(id) && parameters.contains(graph.values[id].name)) ids.push_back(id);
  }
  return ids;
}

/// Cuts the main graph, before the first values that depend on a parameter or on one of the `changing` inputs.
FrozenCut cut_main(const GraphPair& loss, const std::set<std::string>& parameters,
                   const std::function<bool(const std::string&)>& is_changing) {
  std::vector<graph::ValueId> moving = parameters_in(loss.main, parameters);
  for (const graph::ValueId id : loss.main.inputs) {
    if (is_changing(loss.main.values[id].name)) moving.push_back(id);
  }
  graph::Stages stages = graph::split_stages(loss.main, moving);
  std::vector<std::string> results;
  for (const graph::ValueId id : stages.steady.outputs) {
    results.push_back(stages.moving.values[id].name = fmt::format("frozen result {}", results.size()));
  }
  return {{loss.vision, std::move(stages.steady), loss.features}, {.main = std::move(stages.moving)}, results};
}

/// Cuts the vision graph, for a frozen tower that feeds a trained projection.
std::optional<FrozenCut> cut_vision(const GraphPair& loss, std::span<const graph::ValueId> parameters, Index cameras) {
  graph::Stages stages = graph::split_stages(loss.vision, parameters);
  const bool has_one_size = loss.vision.shape(loss.vision.inputs[0]).rows.is_fixed();
  if (!has_one_size || stages.steady.outputs.size() != 1 || stages.moving.inputs.size() != 1) return std::nullopt;
  const graph::Shape shape = loss.vision.shape(stages.steady.outputs[0]);
  graph::Builder g;
  const graph::Value features = g.input(loss.features[0], g.variable(cameras) * shape.rows.fixed, shape.cols);
  return FrozenCut{{std::move(stages.steady), g.finish({features}), loss.features},
                   {std::move(stages.moving), loss.main, loss.features}};
}

double flops_of(const GraphPair& pair, const LossInputs& typical) {
  double flops = 0;
  for (const graph::Node& node : pair.vision.nodes) {
    for (const auto& image : typical.images) flops += graph::count_flops(pair.vision, node, image.feed.counts);
  }
  for (const graph::Node& node : pair.main.nodes) flops += graph::count_flops(pair.main, node, typical.feed.counts);
  return flops;
}

}  // namespace

std::optional<FrozenCut> find_frozen_cut(const GraphPair& loss, const std::set<std::string>& parameters,
                                         const graph::Graph& policy, const LossInputs& typical, double bytes_a_frame) {
  std::vector<FrozenCut> cuts;
  if (const std::vector<graph::ValueId> in_vision = parameters_in(loss.vision, parameters); !in_vision.empty()) {
    if (std::optional<FrozenCut> cut = cut_vision(loss, in_vision, std::ssize(typical.images))) {
      cuts.push_back(*std::move(cut));
    }
  } else {
    // The images' features are small, whereas the prefix's keys and values save more.
    cuts.push_back(
        cut_main(loss, parameters, [&](const std::string& name) { return !is_one_of(name, loss.features); }));
    cuts.push_back(cut_main(loss, parameters, [&](const std::string& name) {
      return is_one_of(name, {kNoiseInput, kPinnedInput}) || policy.find(name) == graph::kNone;
    }));
  }
  constexpr double kLeastShare = 0.02;
  double most_saved = kLeastShare * flops_of(loss, typical);
  std::optional<FrozenCut> best;
  for (FrozenCut& cut : cuts) {
    double bytes = 0;
    for (const graph::ValueId id : cut.frozen.main.outputs) {
      const graph::Shape& shape = cut.frozen.main.shape(id);
      bytes += static_cast<double>(shape.rows.at(typical.feed.counts) * shape.cols * Index{sizeof(float)});
    }
    const double saved = flops_of(cut.frozen, typical) * std::min(1.0, bytes_a_frame / bytes);
    if (saved <= most_saved) continue;
    most_saved = saved;
    best = std::move(cut);
  }
  return best;
}

}  // namespace sinew::train
