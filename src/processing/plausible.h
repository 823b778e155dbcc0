// Finds values that lie far outside those of the training data, which the guards then report.
#pragma once

#include <vector>

#include "processing/normalizer.h"

namespace sinew {

/// A value that is far outside its dimension's range in the training data.
struct Outlier {
  Index dimension;
  double value;
  double lowest;
  double highest;
  double distance;  ///< It lies this many margins outside the range, which is more than one.
};

/// The range of each of a feature's values in the training data, with a margin for ordinary variation.
class PlausibleRanges {
 public:
  /// If the statistics have no minimum and maximum, they are estimated generously from the others. The margin is about
  /// `widths` times as wide as the range.
  PlausibleRanges(const Normalizer& statistics, double widths);

  Index size() const { return std::ssize(ranges_); }
  /// Adds `value` to `outliers`, as a value of `dimension`, if it is far outside range number `index`.
  void check(double value, Index index, Index dimension, std::vector<Outlier>& outliers) const;

 private:
  struct Range {
    double lowest;
    double highest;
    double margin;
  };

  std::vector<Range> ranges_;
};

}  // namespace sinew
