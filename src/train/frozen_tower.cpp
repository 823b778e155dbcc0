#include "train/frozen_tower.h"

#include "backends/registry.h"
#include "graph/passes/passes.h"

namespace sinew::train {

bool FrozenTower::suits(const Job& job, const Learner& learner) {
  return learner.device_name == "cpu" && learner.ranks_on_host == 1 &&
         target_of(job.options).precision == graph::Precision::bf16;
}

FrozenTower::FrozenTower(const GraphPair& frozen, const Job& job) : graph_(frozen.vision), features_(frozen.features) {
  Options options;
  options.threads = job.options.threads;
  device_ = open_device(options);
  graph::run_passes(graph_, device_->compiler(), {});
  plan_ = device_->compiler().compile(graph_, 1, job.reporter);
}

LossInputs FrozenTower::see(const LossInputs& example) {
  std::vector<std::vector<float>> features(features_.size());
  for (const auto& [patches, feed] : example.images) {
    graph::Sample sample{feed.counts, {patches.data()}};
    for (const graph::ValueId id : std::span(graph_.inputs).subspan(1)) {
      sample.inputs.push_back(feed.tensors.at(graph_.values[id].name).data());
    }
    for (std::size_t i = 0; i < features.size(); ++i) {
      const graph::Shape& shape = graph_.shape(graph_.outputs[i]);
      const std::size_t start = features[i].size();
      features[i].resize(start + shape.rows.at(feed.counts) * shape.cols);
      sample.outputs.push_back(&features[i][start]);
    }
    plan_->run({&sample, 1});
  }
  LossInputs seen{.feed = example.feed};
  for (std::size_t i = 0; i < features.size(); ++i) {
    seen.feed.tensors[features_[i]] = {{std::ssize(features[i])}, features[i]};
  }
  return seen;
}

}  // namespace sinew::train
