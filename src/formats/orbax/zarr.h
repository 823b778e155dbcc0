#pragma once

#include "base/tensor.h"
#include "formats/orbax/store.h"

namespace sinew::orbax {

/// An array in zarr's version 2: a grid of chunks, each raw or compressed with zstd.
class ZarrArray {
 public:
  /// `value` gives ".zarray" and each chunk by its name.
  ZarrArray(const std::string& name, const std::function<Blob(const std::string&)>& value);

  const Dims& dims() const;
  /// A deferred tensor: the part with these indices on the first axes. Parts that are loaded in order are
  /// decompressed once, and only one is in memory at a time.
  Tensor part(const Dims& leading = {}) const;

 private:
  class Reader;
  std::shared_ptr<Reader> reader_;
};

/// The arrays of a folder that Orbax saved, by their paths in the tree, with "/" between the keys.
std::map<std::string, ZarrArray> read_arrays(const RequireFile& require, bool is_ocdbt);

}  // namespace sinew::orbax
