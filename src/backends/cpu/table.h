#pragma once

#include <unordered_map>

#include "base/tensor.h"
#include "base/thread_pool.h"

namespace sinew::cpu {

/// A constant table whose rows are looked up at run time, such as the token embeddings.
///
/// A large table stays in its file, because a prompt needs only a few dozen rows of a gigabyte. Someone may overwrite
/// that file, so each row is checked against its checksum when it is first needed, and is then kept.
class Table {
 public:
  static constexpr Index kMostCopiedBytes = Index{32} << 20;

  Table(const Tensor& tensor, Index rows, ThreadPool& pool, Index most_copied_bytes = kMostCopiedBytes);

  /// Throws Error if the row is no longer in the file as it was.
  void read(Index row, float* out);

 private:
  void read_file(Index first_row, std::span<std::byte> bytes) const;

  Tensor tensor_;
  Index cols_;
  Index row_bytes_;
  std::vector<std::uint64_t> checksums_;
  std::unordered_map<Index, Tensor> kept_;
};

}  // namespace sinew::cpu
