// Carries out an image's plan on the host.
#pragma once

#include "base/image_plan.h"
#include "sinew/observation.h"

namespace sinew {

/// The image as the model sees it: [3, height, width].
std::vector<float> render(const Image& image, const ImagePlan& plan);

/// The same, cut into the model's rows.
std::vector<float> render_patches(const Image& image, const ImagePlan& plan);
std::vector<float> cut_into_patches(const std::vector<float>& values, const ImagePlan& plan);

}  // namespace sinew
