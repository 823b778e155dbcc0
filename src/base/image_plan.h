// Describes an image's preprocessing as plain data, so that either the host or a device can run it.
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
  std::vector<std::int32_t> sources;  ///< The source indices have the shape [size][taps], like the weights.
  std::vector<float> weights;

  Index size() const { return std::ssize(sources) / taps; }
  bool operator==(const Axis&) const = default;
};

/// Every image library resamples horizontally, then vertically. They differ in where they round.
enum class Arithmetic : std::uint8_t {
  floats,       ///< Nothing is rounded.
  pillow,       ///< Weights have kPillowBits fractional bits, and both passes round to 8 bits.
  opencv_area,  ///< Sums are floats, and the result is `sum * share + nudge`, rounded half to even.
  /// Weights have 11 fractional bits. Horizontal sums drop 4 bits, vertical terms drop 16, and the last 2 are rounded.
  opencv_blend,
};

constexpr int kPillowBits = 22;

struct Resampling {
  Arithmetic arithmetic = Arithmetic::floats;
  Axis across;
  Axis down;
  float share = 1;
  float nudge = 0;

  bool operator==(const Resampling&) const = default;
};

/// Normalises a pixel level from 0 to 255 as (level - centre) / spread, clamped to the bounds.
struct Levels {
  std::array<float, 3> centre{127.5F, 127.5F, 127.5F};
  std::array<float, 3> spread{127.5F, 127.5F, 127.5F};
  float lowest = std::numeric_limits<float>::lowest();
  float highest = std::numeric_limits<float>::max();

  bool operator==(const Levels&) const = default;
};

struct Window {
  Index first = 0;
  Index count = 0;

  bool holds(Index at) const { return at >= first && at < first + count; }
  bool operator==(const Window&) const = default;
};

/// The model takes a row for each square patch, from left to right and then down.
struct Patching {
  Index side = 1;
  bool channels_first = true;  ///< A patch's layout is [3, y, x] if this is set, and otherwise [y, x, 3].

  bool operator==(const Patching&) const = default;
};

/// The preprocessing of one image. All of a model's images share the steps' arithmetic and the patching.
struct ImagePlan {
  std::vector<Resampling> steps;
  Levels levels;
  Window columns;  ///< Everything outside these columns and rows is padding.
  Window rows;
  float padding = -1;
  Patching patching;

  Index width() const { return steps.back().across.size(); }
  Index height() const { return steps.back().down.size(); }
  bool operator==(const ImagePlan&) const = default;
};

}  // namespace sinew
