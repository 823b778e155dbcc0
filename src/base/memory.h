#pragma once

#include <cstddef>
#include <memory>

#include "base/numbers.h"

namespace sinew {

constexpr Index kCacheLine = 64;

/// Zeroed memory on a cache line. Large buffers ask for huge pages and go back to the system when freed.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index bytes);

  std::byte* data() const { return data_.get(); }

 private:
  std::shared_ptr<std::byte> data_;
};

/// The most memory that this process has held, in bytes.
Index peak_resident_bytes();
Index resident_bytes();
/// What the system and the process's container have left.
Index available_bytes();

}  // namespace sinew
