#include "processing/plausible.h"

#include <algorithm>
#include <limits>

namespace sinew {

PlausibleRanges::PlausibleRanges(const Normalizer& statistics, double widths) {
  constexpr double kDeviations = 5;
  const bool has_extremes =
      std::ssize(statistics.minimum) == statistics.size() && std::ssize(statistics.maximum) == statistics.size();
  double widest = 0;
  for (Index i = 0; i < statistics.size(); ++i) {
    const double first = statistics.first.values[i];
    const double second = statistics.second.values[i];
    Range range{first, statistics.is_range ? second : first};
    if (has_extremes) {
      range = {std::min(range.lowest, statistics.minimum[i]), std::max(range.highest, statistics.maximum[i])};
    } else if (statistics.mode != "MIN_MAX") {
      const double tail = statistics.is_range ? second - first : kDeviations * second;
      range = {range.lowest - tail, range.highest + tail};
    }
    widest = std::max(widest, range.highest - range.lowest);
    ranges_.push_back(range);
  }
  // A joint that hardly moved in training still needs room for its sensor's noise and for a new calibration.
  for (Range& range : ranges_) {
    const double size = std::max(std::abs(range.lowest), std::abs(range.highest));
    range.margin = widths * std::max({range.highest - range.lowest, size / 4, widest / 100, 1e-3});
    // GR00T's normalisation hides a value that never varied from the model, so any number may stand there.
    const bool is_groot = statistics.formulas == Formulas::groot || statistics.formulas == Formulas::lerobot_groot;
    if (is_groot && range.lowest == range.highest) range.margin = std::numeric_limits<double>::infinity();
  }
}

void PlausibleRanges::check(double value, Index index, Index dimension, std::vector<Outlier>& outliers) const {
  const auto& [lowest, highest, margin] = ranges_[index];
  const double distance = std::max(lowest - value, value - highest) / margin;
  if (distance > 1) outliers.push_back({dimension, value, lowest, highest, distance});
}

}  // namespace sinew
