#pragma once

#include "base/error.h"
#include "formats/array.h"

namespace sinew {

/// A view of the bytes of a whole .npy file.
Array parse_npy(std::string_view bytes);
/// What stands before the numbers, for those in row-major order.
std::string npy_header(const Array& array);
std::string encode_npy(const Array& array);

/// Reads floats of 2, 4 or 8 bytes as float32, from a file of up to 256 MiB.
Tensor read_npy(const Path& file);

/// Writes float32.
void write_npy(const Path& file, const Tensor& tensor);

}  // namespace sinew
