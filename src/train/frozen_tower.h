#pragma once

#include "train/job.h"
#include "train/learner.h"

namespace sinew::train {

/// Runs a frozen vision graph on Sinew's own CPU kernels, which in bf16 are faster than PyTorch's.
class FrozenTower {
 public:
  /// Several processes on one host would each pin their threads to the same cores, so they keep to PyTorch.
  static bool suits(const Job& job, const Learner& learner);

  FrozenTower(const GraphPair& frozen, const Job& job);

  /// Returns the example with no images, and with their features among the main graph's inputs.
  LossInputs see(const LossInputs& example);

 private:
  graph::Graph graph_;
  std::vector<std::string> features_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<graph::Plan> plan_;
};

}  // namespace sinew::train
