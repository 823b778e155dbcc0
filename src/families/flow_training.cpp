#include "families/flow_training.h"

#include <nlohmann/json.hpp>

#include "checkpoints/deferred.h"

namespace sinew {

Tensor padded_actions(const std::vector<std::vector<double>>& actions, Index padded_dim) {
  std::vector<float> padded;
  for (const std::vector<double>& action : actions) {
    std::ranges::transform(action, std::back_inserter(padded), to_float);
    padded.resize(round_up(std::ssize(padded), padded_dim));
  }
  return {{std::ssize(actions), padded_dim}, padded};
}

void resize_projections(models::Weights& weights, Index state_dim, Index action_dim) {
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

void inherit_settings(const TrainingBase& base, std::string_view keys, nlohmann::ordered_json& config) {
  if (!base.lerobot.config) return;
  for (const auto& [key, value] : base.lerobot.config->members()) {
    if (is_listed(key, keys)) config[key] = nlohmann::ordered_json::parse(value.dump());
  }
}

Index executed_steps(const TrainingBase& base) {
  const auto executed = base.lerobot.find("n_action_steps");
  return std::min(base.horizon, executed ? executed->integer(1, kMaxHorizon) : kMaxHorizon);
}

}  // namespace sinew
