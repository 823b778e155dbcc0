#pragma once

#include "train/frozen_cache.h"

namespace sinew::train {

/// A job's loss on a device, and the weights that it trains.
class Objective {
 public:
  Objective(const Job& job, const Learner& learner, Dumper* dumper);

  /// Returns the initial values, each as a matrix. Only weights that reach the loss are among them.
  const TensorMap& parameters() const { return parameters_; }
  Tuning tuning_of(const std::string& parameter) const;
  Dims noise_dims() const;
  std::uintptr_t handle() const { return loss_->handle(); }
  /// Decodes no image if the cache has the frame. Several threads may call it at once.
  Example example(const Draw& draw, data::Decoder& decoder) const;
  /// Uploads the batch that is computed next.
  void stage(std::span<Example> batch);
  /// Returns null if every step computes the frozen parts.
  const FrozenCache* cache() const { return cache_.get(); }

  bool uses_fused_operators = true;

 private:
  void prepare(graph::Graph& graph);
  void start_cache(const Learner& learner);

  const Job& job_;
  TensorMap parameters_;
  GraphPair whole_;
  std::optional<FrozenCut> cut_;
  std::unique_ptr<FrozenCache> cache_;
  std::unique_ptr<Loss> loss_;
};

}  // namespace sinew::train
