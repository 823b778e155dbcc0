// How a camera's image becomes the model's, as plain data, so that the host and a device can both carry it out.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <vector>

#include "base/numbers.h"

namespace sinew {

/// Along one axis, each value of the result is the weighted sum of `taps` values of the source.
struct Axis {
  Index taps = 1;
  std::vector<std::int32_t> sources;  ///< [size][taps], like the weights.
  std::vector<float> weights;

  Index size() const { return std::ssize(sources) / taps; }
};

/// Every library weighs each row, then each column. They differ in where they round.
enum class Arithmetic : std::uint8_t {
  floats,        ///< Nowhere.
  pillow,        ///< Weights have kPillowBits, and both sums are rounded to bytes.
  opencv_area,   ///< Floats, and the result is `sum * share + nudge`, rounded to even.
  opencv_blend,  ///< Weights have 11 bits. Rows lose 4, the columns' products 16, and the last 2 are rounded.
};

constexpr int kPillowBits = 22;

struct Resampling {
  Arithmetic arithmetic = Arithmetic::floats;
  Axis across;
  Axis down;
  float share = 1;
  float nudge = 0;
};

/// From a level of 0 to 255 to the model's value: (level - centre) / spread, kept between the bounds.
struct Levels {
  std::array<float, 3> centre{127.5F, 127.5F, 127.5F};
  std::array<float, 3> spread{127.5F, 127.5F, 127.5F};
  float lowest = std::numeric_limits<float>::lowest();
  float highest = std::numeric_limits<float>::max();
};

struct Window {
  Index first = 0;
  Index count = 0;

  bool holds(Index at) const { return at >= first && at < first + count; }
};

/// The model takes a row for each square patch, from left to right and then down.
struct Patching {
  Index side = 1;
  bool channels_first = true;  ///< Within a row: [3, y, x], or else [y, x, 3].
};

/// The arithmetic of its steps and its patching are the same for all of a model's images.
struct ImagePlan {
  std::vector<Resampling> steps;
  Levels levels;
  Window columns;  ///< All outside these two is padding.
  Window rows;
  float padding = -1;
  Patching patching;

  Index width() const { return steps.back().across.size(); }
  Index height() const { return steps.back().down.size(); }
};

}  // namespace sinew
