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

/// Immutable, dense, row-major numbers. Copies share them. The bytes need not be aligned.
class Tensor {
 public:
  Tensor() = default;
  Tensor(Dims dims, const std::vector<float>& values);
  /// A copy of `bytes`.
  Tensor(DType dtype, Dims dims, std::span<const std::byte> bytes);
  /// A view of a file from `offset` on.
  Tensor(DType dtype, Dims dims, const std::shared_ptr<const MappedFile>& file, Index offset);
  /// Takes over a buffer.
  Tensor(DType dtype, Dims dims, const Buffer& buffer);
  /// Made by `make` each time that it is loaded, so that weights which must be decompressed, transposed or merged
  /// pass through memory one at a time. `describe` names the operation and all that its result depends on.
  static Tensor deferred(DType dtype, Dims dims, std::function<Tensor()> make, std::function<std::string()> describe);

  explicit operator bool() const { return owner_ != nullptr || source_ != nullptr; }
  DType dtype() const { return dtype_; }
  const Dims& dims() const { return dims_; }
  Index count() const { return count_of(dims_); }
  Index byte_size() const { return count() * size_of(dtype_); }

  /// Equal only for tensors of equal contents. A deferred one is not made for it.
  std::string fingerprint() const;

  bool is_deferred() const { return source_ != nullptr; }
  /// Itself, unless it is deferred.
  Tensor loaded() const;
  /// Not for a deferred tensor.
  const std::byte* data() const;

  /// These two copy nothing, and keep a deferred tensor deferred.
  Tensor reshaped(Dims dims) const;
  Tensor operator[](Index first_axis) const;
  /// Deferred, with the last two axes swapped.
  Tensor transposed() const;

  /// Converts `count` values, from `first` on, to float32.
  void read(Index first, Index count, float* out) const;
  std::vector<float> floats() const;

  /// Says that the numbers were copied elsewhere, so that a file's pages need not stay resident.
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

/// The nearest bfloat16, with ties to even.
float round_to_bf16(float value);

}  // namespace sinew
