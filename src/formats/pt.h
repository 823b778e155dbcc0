#pragma once

#include "formats/array.h"

namespace sinew {

/// NumPy has no bfloat16, so that is an array of uint16.
struct TorchArray {
  Array array;
  bool is_bf16 = false;
};

/// A view of the one tensor that torch.save wrote, given the whole file. Its pickle is only parsed, up to 1 MiB:
/// nothing is imported or called, and one that names anything but a tensor's parts is refused.
TorchArray parse_pt(std::string_view bytes);

}  // namespace sinew
