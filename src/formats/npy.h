#pragma once

#include "base/error.h"
#include "base/tensor.h"

namespace sinew {

/// Reads floats of 2, 4 or 8 bytes, in either byte order and either layout, from a file of up to 256 MiB.
Tensor read_npy(const Path& file);

/// Writes float32.
void write_npy(const Path& file, const Tensor& tensor);

}  // namespace sinew
