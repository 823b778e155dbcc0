#pragma once

#include "data/mixture.h"
#include "data/statistics.h"
#include "families/trainable.h"
#include "train/settings.h"

namespace sinew::train {

/// Chooses the modes and the statistics, and warns of the dimensions that hardly vary.
lerobot::Normalization choose_normalization(const Settings& settings, const TrainingBase& base,
                                            const data::Mixture& datasets, const Reporter& reporter);

}  // namespace sinew::train
