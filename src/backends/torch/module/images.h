// Carries out images' plans on the device. A plan's taps are uploaded with its pixels, so any size that fits a canvas
// has the same operators and shapes. The bytes are the host's, exactly.
#pragma once

#include "backends/torch/module/tape.h"

namespace sinew::aten {

/// A call's view for a place among a bucket's images. Places that it does not fill repeat one that it does.
const View& view_at(const Call& call, Index cameras, Index place);

/// Writes a tape that fills `patches`, which is [images, the most rows, columns].
void resize_images(Tape& tape, const Canvas& canvas, Patching patching, Index cameras, const at::Tensor& patches);

/// For patches that the host made.
Tape::Slot upload_patches(Tape& tape, graph::Length rows, Index cameras, at::IntArrayRef dims);

}  // namespace sinew::aten
