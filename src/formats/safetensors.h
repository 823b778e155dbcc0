#pragma once

#include <map>
#include <string>

#include "base/file.h"
#include "base/tensor.h"

namespace sinew {

using TensorMap = std::map<std::string, Tensor>;

/// Maps the file. Its header may be 100 MB at most, and must account for every byte after it.
TensorMap read_safetensors(const Path& file);

/// Deferred tensors pass through memory one at a time.
void write_safetensors(const File& file, const TensorMap& tensors);
/// For small ones.
std::string encode_safetensors(const TensorMap& tensors);

}  // namespace sinew
