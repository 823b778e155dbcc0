#pragma once

#include <string>
#include <vector>

#include "base/numbers.h"

namespace sinew {

/// Maps one feature between robot units and the model's. The float32 arithmetic is LeRobot's, step for step,
/// because a last bit can move a state into another bin of π0.5's prompt.
struct Normalizer {
  struct Statistic {
    std::string name;
    std::vector<float> values;
  };

  std::string feature;
  std::string mode;
  /// The two statistics are the ends of a range that maps to [-1, 1], or else the mean and the deviation.
  bool is_range = false;
  Statistic first;
  Statistic second;
  float epsilon = 0;

  Index size() const { return std::ssize(first.values); }

  float normalize(float x, Index i) const {
    return is_range ? 2 * (x - first.values[i]) / span(i) - 1 : (x - first.values[i]) / (second.values[i] + epsilon);
  }

  float unnormalize(float y, Index i) const {
    return (is_range ? (y + 1) * span(i) / 2 : y * second.values[i]) + first.values[i];
  }

 private:
  float span(Index i) const {
    const float span = second.values[i] - first.values[i];
    return span == 0 ? epsilon : span;
  }
};

}  // namespace sinew
