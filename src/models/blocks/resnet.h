// torchvision's ResNet with frozen batch norm, up to its last feature map.
#pragma once

#include "models/blocks/layers.h"

namespace sinew::models {

/// Returns how many times as wide the image is as the last feature map.
constexpr Index resnet_stride(bool dilates) { return dilates ? 16 : 32; }

/// Puts each kernel under `path` into the order of a window. If `folds` is set, it also folds in the batch norm that
/// follows. Otherwise the graph does that, so that the kernel can be trained while the batch norm stays frozen.
void prepare_resnet(Weights& weights, const std::string& path, bool folds);

/// Takes a row for each pixel of an image that is padded to a multiple of the stride, and the image's own height and
/// width. The weights must be prepared. If `dilates` is set, the last stage has a dilation in place of its stride.
Value resnet(const Scope& w, Value pixels, Value size, bool dilates);

}  // namespace sinew::models
