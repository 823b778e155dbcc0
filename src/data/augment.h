// openpi's image augmentation, as its PyTorch code does it, with new random parameters for each image.
#pragma once

#include <cstdint>
#include <vector>

#include "formats/image/resize.h"

namespace sinew::data {

struct Augmentation {
  Size crop;  ///< The crop is then scaled back to full size.
  Index left = 0;
  Index top = 0;
  double degrees = 0;
  float brightness = 1;
  float contrast = 1;
  float saturation = 1;
};

/// Draws random parameters. A wrist camera gets only colour changes, because its view is fixed to the gripper.
Augmentation draw_augmentation(std::uint64_t seed, Size size, bool is_wrist);

/// Augments `image` in place. It has the shape [3, height, width], and is normalised with these levels.
void augment(std::vector<float>& image, Size size, const Augmentation& augmentation, const Levels& levels = {});

}  // namespace sinew::data
