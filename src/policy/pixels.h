#pragma once

#include <optional>
#include <vector>

#include "models/blocks/siglip.h"
#include "policy/normalizer.h"
#include "sinew/observation.h"

namespace sinew {

/// The image as the model sees it, [3, size, size] from -1 to 1. As in LeRobot it keeps its shape: it is resized
/// bilinearly with no antialiasing, and centred on black.
std::vector<float> letterbox(const Image& image, Index size, const std::optional<Normalizer>& normalizer);

/// Cuts [3, size, size] into patches, and appends a row for each.
void append_patches(const std::vector<float>& pixels, Index size, const models::PatchGrid& grid,
                    std::vector<float>& patches);

}  // namespace sinew
