#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/memory.h"
#include "base/numbers.h"

namespace sinew {

class MappedFile;

enum class DType : std::uint8_t { f32, bf16, f16, f64, i32, i64 };

Index size_of(DType dtype);
std::string_view name_of(DType dtype);

using Dims = std::vector<Index>;
Index count_of(const Dims& dims);

/// An immutable, dense, row-major tensor. Copies share their data, which need not be aligned.
class Tensor {
 public:
  Tensor() = default;
  Tensor(Dims dims, const std::vector<float>& values);
  /// Copies `bytes`.
  Tensor(DType dtype, Dims dims, std::span<const std::byte> bytes);
  /// Views a file from `offset` on, without copying.
  Tensor(DType dtype, Dims dims, const std::shared_ptr<const MappedFile>& file, Index offset);
  /// Takes over a buffer.
  Tensor(DType dtype, Dims dims, const Buffer& buffer);
  /// Creates a lazy tensor, which `make` computes on each load. So weights that must be decompressed, transposed or
  /// merged are in memory one at a time. `describe` names the operation and everything that its result depends on.
  static Tensor deferred(DType dtype, Dims dims, std::function<Tensor()> make, std::function<std::string()> describe);

  explicit operator bool() const { return owner_ != nullptr || source_ != nullptr; }
  DType dtype() const { return dtype_; }
  const Dims& dims() const { return dims_; }
  Index count() const { return count_of(dims_); }
  Index byte_size() const { return count() * size_of(dtype_); }

  /// Returns a hash that is equal only for tensors with equal contents. It does not compute a deferred tensor.
  std::string fingerprint() const;

  bool is_deferred() const { return source_ != nullptr; }
  /// Computes a deferred tensor, and returns any other unchanged.
  Tensor loaded() const;
  /// Returns the raw bytes. A deferred tensor must be loaded first.
  const std::byte* data() const;

  /// These two copy nothing, and keep a deferred tensor deferred.
  Tensor reshaped(Dims dims) const;
  Tensor operator[](Index first_axis) const;
  /// Returns a deferred tensor with the last two axes swapped.
  Tensor transposed() const;

  /// Converts `count` values, from `first` on, to float32.
  void read(Index first, Index count, float* out) const;
  std::vector<float> floats() const;

  /// Returns the file that the tensor views, or null if it is in memory.
  const MappedFile* file() const { return file_; }
  /// Releases the mapped file's resident pages. Call it once the data has been copied elsewhere.
  void evict() const;

 private:
  struct Source {
    std::function<Tensor()> make;
    std::function<std::string()> describe;
  };

  DType dtype_ = DType::f32;
  Dims dims_;
  std::shared_ptr<const void> owner_;
  std::shared_ptr<const Source> source_;
  const MappedFile* file_ = nullptr;
  const std::byte* data_ = nullptr;
};

/// Rounds to the nearest bfloat16, with ties to even.
float round_to_bf16(float value);

}  // namespace sinew
