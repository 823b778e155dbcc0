#include "families/flow_training.h"

#include "checkpoints/deferred.h"

namespace sinew {

GraphPair FlowTrainable::loss_graphs(const PolicyDefinition& policy) {
  const graph::Graph& vision = policy.model.vision;
  return {vision, build_loss(vision.max_rows(vision.outputs[0]), policy.processing.action_dim),
          policy.model.feature_inputs};
}

void FlowTrainable::add_targets(const LossTarget& target, Feed& feed) const {
  feed.tensors[kActionsInput] = padded_actions(target.actions, base.horizon, base.max_action_dim);
}

void FlowTrainable::resize_projections(Index state_dim, Index action_dim) {
  models::Weights& weights = base.weights;
  for (const auto& [name, axis, size] : {std::tuple("state_proj.weight", 1, state_dim),
                                         {"action_in_proj.weight", 1, action_dim},
                                         {"action_out_proj.weight", 0, action_dim},
                                         {"action_out_proj.bias", 0, action_dim}}) {
    Dims dims = weights.contains(name) ? weights.entries().at(name).tensor.dims() : Dims();
    if (std::ssize(dims) <= axis) continue;  // Building the model reports a missing or misshapen weight.
    dims[axis] = size;
    weights.replace(name, filled_tensor(dims, 0));
  }
}

}  // namespace sinew
