// What the training of π0, π0.5 and SmolVLA has in common.
#pragma once

#include "families/trainable.h"

namespace sinew {

inline TimeDistribution flow_time() { return {.input = kTimeInput, .alpha = 1.5, .scale = 0.999, .offset = 0.001}; }

/// Pads each action with zeros.
Tensor padded_actions(const std::vector<std::vector<double>>& actions, Index padded_dim);

/// Replaces the projections of the state and the actions by empty ones of these sizes.
void resize_projections(models::Weights& weights, Index state_dim, Index action_dim);

/// Copies the settings that `keys` lists from the base's config.
void inherit_settings(const TrainingBase& base, std::string_view keys, nlohmann::ordered_json& config);

/// Returns how many actions of a chunk the trained policy's robot is to execute.
Index executed_steps(const TrainingBase& base);

}  // namespace sinew
