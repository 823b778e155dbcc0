// openpi's augmentation, in the form that it has in PyTorch, drawn anew for each image.
#pragma once

#include <cstdint>
#include <vector>

#include "base/numbers.h"

namespace sinew::data {

struct Augmentation {
  Index crop = 0;  ///< The side of the square that is kept, and scaled up again.
  Index left = 0;
  Index top = 0;
  double degrees = 0;
  float brightness = 1;
  float contrast = 1;
  float saturation = 1;
};

/// A wrist's view is tied to the gripper, so only its colours change.
Augmentation draw_augmentation(std::uint64_t seed, Index side, bool is_wrist);

/// `image` is [3, side, side], from -1 to 1.
void augment(std::vector<float>& image, Index side, const Augmentation& augmentation);

}  // namespace sinew::data
