#pragma once

#include "families/trainable.h"

namespace sinew {

/// Holds what the training of π0, π0.5 and SmolVLA has in common.
class FlowTrainable : public Trainable {
 public:
  GraphPair loss_graphs(const PolicyDefinition& policy) final;
  void add_targets(const LossTarget& target, Feed& feed) const final;

 protected:
  virtual graph::Graph build_loss(Index image_tokens, Index action_dim) = 0;
  /// Replaces the projections of the state and the actions by empty ones of these sizes.
  void resize_projections(Index state_dim, Index action_dim);
};

}  // namespace sinew
