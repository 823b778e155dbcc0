#pragma once

#include "train/training_data.h"

namespace sinew::train {

/// Returns the statistics of each of GR00T's groups, as an embodiment's entry in statistics.json has them.
Json group_statistics(const Settings& settings, const TrainingBase& base, const BaseEmbodiment& embodiment,
                      const Json& modalities, const data::Mixture& frames, const Reporter& reporter);

}  // namespace sinew::train
