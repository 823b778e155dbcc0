// How activations and weights become int8. None of it needs calibration.
//
// Against outliers, each input channel is scaled so that the weights' columns are all equally strong, and the
// activations by the inverse. Both are then turned by the same orthogonal matrix, which spreads a huge channel over the
// whole row. Neither step changes the product. Only then is each row rounded, at a scale of its own.
//
// A sample's rows have much in common, and on that part the weights' rounding errs alike for every token, so that no
// averaging removes it. So weights keep two more bits, their remainders. One row, the sample's trend, is multiplied by
// them, and each row gets its share of the result.
#pragma once

#include "backends/cpu/kernels/kernels.h"

namespace sinew::cpu {

/// Past this, 32-bit sums could overflow.
constexpr Index kMaxInt8Depth = 65536;

/// Multiplies `depth` values by `factors?`, turns them, and leaves their bytes in `out`. That may be `x`, and has room
/// for whole runs of floats.
Quantized to_int8(const Kernels& kernels, const Int8Range& range, const float* x, const float* factors, Index depth,
                  float* out, std::uint32_t* remainders = nullptr);

/// The direction that a sample's rows share, in memory that it does not own.
class Trend {
 public:
  Trend(const Kernels& kernels, Index depth, float* memory)
      : kernels_(kernels), depth_(depth), padded_(round_up(depth, kInt8Run)), memory_(memory) {}

  static Index floats_for(Index depth) { return 2 * round_up(depth, kInt8Run) + kInt8Run; }

  void find(const float* rows, Index count, const float* factors) const;
  /// How much of it a row has. Being a projection, that share never adds to the error.
  float share_of(const float* row) const { return kernels_.dot(row, probe(), depth_) * quantized().scale; }
  void multiply(const std::byte* remainders, float* out) const {
    kernels_.multiply_remainders(memory_, quantized().total, remainders, padded_, out);
  }

 private:
  float* probe() const { return memory_ + padded_; }
  Quantized& quantized() const { return *reinterpret_cast<Quantized*>(memory_ + 2 * padded_); }

  const Kernels& kernels_;
  Index depth_;
  Index padded_;
  float* memory_;
};

}  // namespace sinew::cpu
