#pragma once

#include "models/blocks/layers.h"

namespace sinew::models {

/// How SigLIP cuts up an image.
struct PatchGrid {
  Index patch = 0;  ///< Pixels along a patch's side.
  Index side = 0;   ///< Patches along the image's side.

  Index count() const { return side * side; }
  Index values_per_patch() const { return 3 * patch * patch; }
};

/// Refuses a position table that does not fit square images of `image_size`.
PatchGrid siglip_grid(const Scope& w, Index image_size);

/// From one image's patches to features. Each patch is a row in the order (channel, y, x).
Value siglip(const Scope& w, Value patches, const PatchGrid& grid, Index heads);

/// The layers after the embeddings.
Value siglip_encoder(const Scope& w, Value x, Index heads);

}  // namespace sinew::models
