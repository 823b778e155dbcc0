// Quantises activations and weights to int8, with no calibration data.
//
// Two steps tame outliers without changing the matmul's result. First, each input channel of the weights is scaled to
// the same norm, and the activations by the inverse. Second, both are multiplied by the same orthogonal (Hadamard)
// matrix, which spreads a large channel over the whole row. Each row is then quantised with its own scale.
//
// A sample's tokens share a large common component, whose rounding errors do not cancel. So it is subtracted from each
// row before quantising, and multiplied once, separately. For that multiplication the weights keep two extra bits,
// called remainders. Each row then adds its multiple of the result.
#pragma once

#include <functional>

#include "backends/cpu/matmul.h"

namespace sinew::cpu {

/// With more input channels than this, the 32-bit sums could overflow.
constexpr Index kMaxInt8Depth = 65536;

/// Multiplies `depth` values by `factors`, which may be null, and applies the Hadamard rotation. Returns `depth`
/// rounded up to a multiple of kInt8Run. `out` must have room for that many values, and may be `x`.
Index balance_and_rotate(const Kernels& kernels, const float* x, const float* factors, Index depth, float* out);

/// Quantises `x` in place with the smallest scale that `range` allows.
Quantized quantize(const Kernels& kernels, const Int8Range& range, float* x, Index count,
                   std::uint32_t* remainders = nullptr);

/// The direction that a sample's rows share, quantised to integers. It lives in memory that the caller owns.
class CommonComponent {
 public:
  CommonComponent(const Kernels& kernels, Index depth, const float* factors, float* memory)
      : kernels_(kernels), depth_(depth), padded_(round_up(depth, kInt8Run)), factors_(factors), memory_(memory) {}

  static Index floats_for(const Kernels& kernels, Index depth) {
    return round_up(kInt8Run + 2 * round_up(depth, kInt8Run) + PackedRows::floats_for(kernels.int8, 1, depth),
                    kInt8Run);
  }

  /// Estimates the direction from some of `count` rows. `row_at` may compute a row in the room that it is given.
  void find(const std::function<const float*(Index row, float* room)>& row_at, Index count) const;
  /// Subtracts the row's projection on the common component, which never increases its norm, and quantises the rest
  /// into `out`.
  RowScales to_int8(const float* row, float* out) const;

  /// For a convolution whose pixels are rotated one by one, makes it a window that is filled with the mean of `pixels`.
  void find_mean(const float* pixels, Index count, Index channels) const;
  float mean_scale() const { return totals().mean_scale; }
  /// Rotates a pixel, or zeros if it is null, and subtracts the mean. Returns the finest scale for the result.
  float centre_pixel(const float* pixel, Index channels, float* out) const;

  /// Returns it as a row of int8.
  float* words() const { return memory_ + kInt8Run; }
  /// Multiplies it by these panels, giving integers. `out` must have room for a whole tile.
  void multiply(std::span<const Panel> panels, float* out, Index stride) const;
  /// Adds its products with the remainders to its integer `sums`, giving floats.
  void add_remainders(std::span<const std::byte* const> remainders, const float* sums, float* out) const;

 private:
  struct Totals {
    std::int32_t sum;
    float inverse_squares;
    float mean_scale;
  };

  Totals& totals() const { return *reinterpret_cast<Totals*>(memory_); }
  void publish(Quantized quantized) const;
  float* floats() const { return words() + padded_; }
  PackedRows packed() const { return {kernels_.int8, 1, depth_, floats() + padded_}; }

  const Kernels& kernels_;
  Index depth_;
  Index padded_;
  const float* factors_;
  float* memory_;
};

}  // namespace sinew::cpu
