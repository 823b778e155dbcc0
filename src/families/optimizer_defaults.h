#pragma once

#include <array>

#include "formats/json.h"

namespace sinew {

/// Upstream trains a family with these settings of AdamW and of its schedule. The defaults are LeRobot's for π0.
struct OptimizerDefaults {
  double peak_rate = 2.5e-5;
  double final_rate = 2.5e-6;
  Index warmup_steps = 1000;
  Index decay_steps = 30'000;
  /// If this is set, the schedule is that of the transformers library: the warm-up starts at 0 and takes this share of
  /// the run, and the decay takes the rest.
  std::optional<double> warmup_share;
  std::array<double, 2> betas = {0.9, 0.95};
  double epsilon = 1e-8;
  double weight_decay = 0.01;
  double clip = 1;

  /// Takes over the settings that a LeRobot config stores.
  void read(const Json& config);
};

}  // namespace sinew
