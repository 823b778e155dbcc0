#pragma once

#include "runtime/device.h"

namespace sinew {

/// Gives the shortest time that the hardware allows for a model's matmuls. Each takes that of its arithmetic or that of
/// reading its weights from memory, whichever is longer.
class Ceilings {
 public:
  /// `bandwidth` is in bytes per second, and `trial_seconds` is how long a peak speed is measured for.
  Ceilings(Roofline& roofline, double bandwidth, double trial_seconds,
           std::map<graph::Precision, double> known_peaks = {})
      : roofline_(roofline), bandwidth_(bandwidth), trial_seconds_(trial_seconds), peaks_(std::move(known_peaks)) {}

  /// Returns the operations per second, which are measured at the first call.
  double peak(graph::Precision precision);
  /// Returns the seconds for each of the runner's graphs, in a call that reuses nothing.
  std::vector<double> shortest_seconds(const Runner& runner, const ModelInputs& inputs);

 private:
  Roofline& roofline_;
  double bandwidth_;
  double trial_seconds_;
  std::map<graph::Precision, double> peaks_;
};

/// Tells Sinew's profiler how a policy runs, so that `sinew analyze` can compare each stage with its roofline.
class RunDescriber {
 public:
  /// Measures the hardware at once, so that no call is held up later.
  RunDescriber(const RunnerSpec& spec, const Runner& runner, Roofline& roofline);

  /// Does nothing unless a recording has just begun.
  void describe(const Runner& runner, std::span<const Runner::Call> batch);

 private:
  Ceilings ceilings_;
  std::string settings_;  ///< These members of a JSON object are the same for every call.
};

}  // namespace sinew
