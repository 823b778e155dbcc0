// Measures the latency and the error of the settings that trade accuracy for speed.
#pragma once

#include "checkpoints/checkpoint.h"
#include "graph/ops.h"

namespace sinew {

struct TunedSetting {
  graph::Precision precision;
  Index steps;                               ///< A model that does not denoise has no steps.
  std::vector<std::string> ignored_cameras;  ///< The policy runs without these cameras.
  std::vector<double> runs_ms;
  double rms_error = 0;            ///< This is the error of the worst observation, as in `sinew verify`.
  bool is_only_reference = false;  ///< The options exclude this setting, so it must not be chosen.
};

struct TuningJob {
  std::string checkpoint;
  /// If the options give a precision or a number of steps, no other is tried. Their ignored cameras stay ignored.
  Options options;
  std::vector<Observation> observations;
  std::vector<std::vector<float>> noises;
  Index fewest_runs;
};

/// Returns the settings in the order in which they ran. The first is `reference`, which is the checkpoint read with
/// reference_options(). Only one set of weights is loaded at a time.
std::vector<TunedSetting> tune(const Checkpoint& reference, const TuningJob& job);

/// Returns the longest latency with which an ActionQueue never runs out of actions at this control rate. One chunk must
/// last through its own computation and through that of the next.
inline double latency_budget_ms(Index horizon, double rate_hz) {
  const Index ticks = std::max<Index>(1, horizon / 2);
  return 1e3 * static_cast<double>(ticks) / rate_hz;
}

}  // namespace sinew
