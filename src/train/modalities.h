// Fits GR00T's modality config, which lists its cameras and its groups of values, to a dataset.
#pragma once

#include "data/modality.h"
#include "families/trainable.h"
#include "train/settings.h"

namespace sinew::train {

/// Returns the user's config, or the base's if it suits the dataset, or else one with all of the dataset's groups. The
/// flags for the horizon and for relative actions are applied.
Json choose_modalities(const data::Catalog& catalog, const Settings& settings, const TrainingBase& base,
                       const BaseEmbodiment& embodiment, const Reporter& reporter);

data::Selection select_groups(const data::Catalog& catalog, const data::Choices& choices, const Json& modalities);

inline Index horizon_of(const Json& modalities) { return std::ssize(modalities["action"]["delta_indices"].items()); }

}  // namespace sinew::train
