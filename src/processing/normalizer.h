#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/numbers.h"

namespace sinew {

/// Each framework guards against an empty range in its own way.
enum class Formulas : std::uint8_t { lerobot, lerobot_0_3, openpi, groot, lerobot_groot };

/// Maps one feature between robot units and the model's. It repeats the framework's arithmetic exactly, because a
/// rounding difference can move a state into another bin of π0.5's prompt.
struct Normalizer {
  struct Statistic {
    std::string name;
    std::vector<double> values;
  };

  std::string feature;
  std::string mode;
  /// If this is set, the two statistics are the ends of a range that maps to [-1, 1]. Otherwise they are the mean and
  /// the standard deviation.
  bool is_range = false;
  Statistic first;
  Statistic second;
  Formulas formulas = Formulas::lerobot;
  float epsilon = 1e-8F;  ///< Only LeRobot's formulas use this epsilon.
  /// These are the extremes of the training data, if the checkpoint has them. Only the guards use them.
  std::vector<double> minimum;
  std::vector<double> maximum;

  Index size() const { return std::ssize(first.values); }
  double normalize(double x, Index i) const;
  double unnormalize(double y, Index i) const;
  /// Normalises an action that came from `unnormalize`, as training would have shown it to the model.
  double renormalize(double x, Index i) const;
};

}  // namespace sinew
