// How activations and weights become int8. None of it needs calibration.
//
// Against outliers, each input channel is scaled so that the weights' columns are all equally strong, and the
// activations by the inverse. Both are then turned by the same orthogonal matrix, which spreads a huge channel over the
// whole row. Neither step changes the product. Only then is each row rounded, at a scale of its own.
//
// A sample's rows have much in common, and on that part rounding errs alike for every token, so that no averaging
// removes it. So that part, the trend, is taken out of each row before it is rounded, and multiplied once on its own.
// For that one row the weights keep two more bits, their remainders. Each row gets its share of the result.
#pragma once

#include "backends/cpu/matmul.h"

namespace sinew::cpu {

/// Past this, 32-bit sums could overflow.
constexpr Index kMaxInt8Depth = 65536;

/// Multiplies `depth` values by `factors?` and turns them. `out` may be `x`, and has room for whole runs, whose length
/// is returned.
Index balance_and_rotate(const Kernels& kernels, const float* x, const float* factors, Index depth, float* out);

/// What a row of int8 needs beside its bytes.
struct RowScales {
  Quantized own;
  float of_trend;
};

/// The direction that a sample's rows share, as integers, in memory that it does not own.
class Trend {
 public:
  Trend(const Kernels& kernels, Index depth, const float* factors, float* memory)
      : kernels_(kernels), depth_(depth), padded_(round_up(depth, kInt8Run)), factors_(factors), memory_(memory) {}

  static Index floats_for(const Kernels& kernels, Index depth) {
    return round_up(kInt8Run + 2 * round_up(depth, kInt8Run) + PackedRows::floats_for(kernels.int8, 1, depth),
                    kInt8Run);
  }

  void find(const float* rows, Index count) const;
  /// Leaves in `out` the bytes of what the row has beside the trend. Being a projection, that is never longer.
  RowScales to_int8(const float* row, float* out) const;
  /// Its sums with these panels and their remainders, as floats. `out` has room for a whole tile.
  void multiply(std::span<const Panel> panels, std::span<const std::byte* const> remainders, float* out,
                Index stride) const;

 private:
  struct Totals {
    std::int32_t sum;
    float inverse_squares;
  };

  Totals& totals() const { return *reinterpret_cast<Totals*>(memory_); }
  float* words() const { return memory_ + kInt8Run; }
  float* floats() const { return words() + padded_; }
  PackedRows packed() const { return {kernels_.int8, 1, depth_, floats() + padded_}; }

  const Kernels& kernels_;
  Index depth_;
  Index padded_;
  const float* factors_;
  float* memory_;
};

}  // namespace sinew::cpu
