#include "backends/cpu/int8.h"

#include <array>
#include <bit>
#include <cmath>
#include <random>

namespace sinew::cpu {
namespace {

/// Random signs keep a row that resembles one of Hadamard's, such as a constant one, from becoming an outlier.
const float* random_signs() {
  static const std::array<float, kMaxInt8Depth>& signs = []() -> auto& {
    static std::array<float, kMaxInt8Depth> made;
    std::mt19937 bits(1);  // NOLINT(bugprone-random-generator-seed)
    for (float& sign : made) sign = bits() % 2 == 0 ? 1 : -1;
    return made;
  }();
  return signs.data();
}

}  // namespace

Quantized to_int8(const Kernels& kernels, const Int8Range& range, const float* x, const float* factors, Index depth,
                  float* out, std::uint32_t* remainders) {
  const Index padded = round_up(depth, kInt8Run);
  kernels.scale_shift(x, factors, nullptr, depth, out);
  std::fill(out + depth, out + padded, 0.0F);
  // Two transforms that overlap cover any other length than a power of two.
  const auto span = static_cast<Index>(std::bit_floor(static_cast<std::size_t>(padded)));
  kernels.rotate(out, random_signs(), span);
  if (span < padded) kernels.rotate(out + padded - span, random_signs() + span, span);
  return kernels.quantize(range, out, padded, remainders);
}

void Trend::find(const float* rows, Index count, const float* factors) const {
  constexpr Index kMostRows = 16;
  const auto inverse = [](float squares) { return std::isnormal(squares) ? 1 / squares : 0; };
  float* const sum = memory_;
  float* const row = probe();
  std::fill_n(sum, depth_, 0.0F);
  // Of directions alone, or one huge token would decide it.
  for (Index i = 0, taken = std::min(count, kMostRows); i < taken; ++i) {
    kernels_.scale_shift(rows + (2 * i + 1) * count / (2 * taken) * depth_, factors, nullptr, depth_, row);
    kernels_.add_scaled(row, nullptr, std::sqrt(inverse(kernels_.dot(row, row, depth_))), depth_, sum);
  }
  std::fill_n(probe(), depth_, 0.0F);
  kernels_.add_scaled(sum, factors, inverse(kernels_.dot(sum, sum, depth_)), depth_, probe());
  quantized() = to_int8(kernels_, {}, sum, nullptr, depth_, sum);
}

}  // namespace sinew::cpu
