// Measures a policy on the episodes that its training leaves out.
#pragma once

#include "train/objective.h"

namespace sinew::train {

/// Returns the loss of the weights that would be saved now, with the same frames, noise and times in every call. Every
/// rank must call it. If it cannot be measured, this warns and returns nothing.
std::optional<double> validation_loss(const Job& job, Objective& objective, const Learner& learner, Index batch_size);

/// Runs a saved policy as a robot would, and returns the mean squared error of its actions in robot units.
double action_error(const Job& job, const Path& policy_folder);

}  // namespace sinew::train
