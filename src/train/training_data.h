// Opens a run's datasets, and holds out its validation episodes.
#pragma once

#include "data/mixture.h"
#include "families/trainable.h"
#include "train/settings.h"

namespace sinew::train {

struct Episodes {
  Episodes(const Settings& settings, const TrainingBase& base, const Reporter& reporter);

  std::optional<Json> modalities;  ///< Only GR00T has a modality config.
  data::Mixture training;
  data::Mixture validation;  ///< This is empty unless the user holds episodes out.
};

}  // namespace sinew::train
