// Resizing that gives the very pixels of Pillow and of OpenCV, since a policy learnt on theirs.
#pragma once

#include <vector>

#include "base/numbers.h"
#include "sinew/observation.h"

namespace sinew {

enum class Filter : std::uint8_t { bilinear, bicubic };

/// The weights of the source's values, from `first` on, that make one value of the result.
template <class Weight>
struct Taps {
  Index first = 0;
  std::vector<Weight> weights;
};

/// Along one axis, with half-pixel centres, and the filter widened when shrinking. PyTorch's `antialias` is the same.
std::vector<Taps<double>> filter_taps(Filter filter, Index from, Index to);

/// Pillow's `Image.resize`.
Image resize_like_pillow(const Image& image, Index width, Index height, Filter filter);

/// OpenCV's `resize` with INTER_AREA.
Image resize_like_opencv(const Image& image, Index width, Index height);

/// A window on the image. Where it reaches outside, it is black.
Image crop(const Image& image, Index left, Index top, Index width, Index height);

}  // namespace sinew
