#pragma once

#include "families/optimizer_defaults.h"
#include "train/settings.h"

namespace sinew::train {

/// Holds the settings of AdamW and of its learning-rate schedule, with the user's flags applied.
struct Optimizer : OptimizerDefaults {
  Optimizer(const Settings& settings, const OptimizerDefaults& defaults);

  /// Returns the learning rate at a zero-based step: a linear warm-up, and then a cosine decay.
  double rate_at(Index step) const;
};

}  // namespace sinew::train
