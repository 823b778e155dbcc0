#pragma once

#include "train/learner.h"
#include "train/run_folder.h"

namespace sinew::train {

/// Saves the run's snapshot: setup.json, or setup-step-N.json for a run that goes on from there.
void save_setup(const Job& job, const Learner& learner, const Position& position);

}  // namespace sinew::train
