// Resizing that gives the very pixels of Pillow, OpenCV and PyTorch, since a policy learnt on theirs.
#pragma once

#include "base/image_plan.h"

namespace sinew {

enum class Filter : std::uint8_t { bilinear, bicubic };

struct Size {
  Index width = 0;
  Index height = 0;

  bool operator==(const Size&) const = default;
};

/// The weights of the source's values, from `first` on, that make one value of the result.
struct Taps {
  Index first = 0;
  std::vector<double> weights;
};

/// Along one axis, with half-pixel centres, and the filter widened when shrinking. PyTorch's `antialias` is the same.
std::vector<Taps> filter_taps(Filter filter, Index from, Index to);

/// Pillow's `Image.resize`.
Resampling resize_like_pillow(Size from, Size to, Filter filter);

/// PyTorch's bilinear `interpolate`, with no antialiasing.
Resampling resize_like_pytorch(Size from, Size to);

/// OpenCV's `resize` with INTER_AREA is one of these two: the first if no side grows.
Resampling shrink_like_opencv(Size from, Size to);
Resampling enlarge_like_opencv(Size from, Size to);

/// Keeps a window of the result. Where that reaches outside, it is black.
void crop_result(Axis& axis, Window window);

/// Makes an axis that was made for a padded source read the source itself, which lies in `window`. The rest is black.
void pad_source(Axis& axis, Window window);

}  // namespace sinew
