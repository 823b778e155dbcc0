#pragma once

#include <map>
#include <string>

#include "base/error.h"
#include "base/tensor.h"

namespace sinew {

using TensorMap = std::map<std::string, Tensor>;

/// Maps the file. Its header may be 100 MB at most, and must account for every byte after it.
TensorMap read_safetensors(const Path& file);

}  // namespace sinew
