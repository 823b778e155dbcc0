#include "backends/cpu/int8.h"

#include <array>
#include <bit>
#include <cmath>
#include <random>

namespace sinew::cpu {
namespace {

/// Without random signs, the transform would turn a row that resembles a Hadamard basis vector, such as a constant row,
/// into one large outlier.
const float* random_signs() {
  static const std::array<float, kMaxInt8Depth>& signs = []() -> auto& {
    static std::array<float, kMaxInt8Depth> made;
    std::mt19937 bits(1);  // NOLINT(bugprone-random-generator-seed)
    for (float& sign : made) sign = bits() % 2 == 0 ? 1 : -1;
    return made;
  }();
  return signs.data();
}

float inverse_squares(const Kernels& kernels, const float* x, Index count) {
  const float squares = kernels.dot(x, x, count);
  return std::isnormal(squares) ? 1 / squares : 0;
}

}  // namespace

Index balance_and_rotate(const Kernels& kernels, const float* x, const float* factors, Index depth, float* out) {
  const Index padded = round_up(depth, kInt8Run);
  // If the length is not a power of two, two overlapping transforms cover it.
  const auto span = static_cast<Index>(std::bit_floor(static_cast<std::size_t>(padded)));
  // The first transform reads straight from `x`, unless it covers some of the padding.
  const Index direct = depth >= span ? span : 0;
  if (direct < padded) {
    kernels.scale_shift(x + direct, factors != nullptr ? factors + direct : nullptr, nullptr, depth - direct,
                        out + direct);
    std::fill(out + depth, out + padded, 0.0F);
  }
  kernels.rotate(direct > 0 ? x : out, direct > 0 ? factors : nullptr, random_signs(), span, out);
  float* const last = out + padded - span;
  if (span < padded) kernels.rotate(last, nullptr, random_signs() + span, span, last);
  return padded;
}

Quantized quantize(const Kernels& kernels, const Int8Range& range, float* x, Index count, std::uint32_t* remainders) {
  const float scale = kernels.finest_scale(range, x, nullptr, 0, count);
  return {scale, kernels.quantize(x, count, scale, range.offset, x, remainders)};
}

void CommonComponent::find(const std::function<const float*(Index, float*)>& row_at, Index count) const {
  // A few evenly spaced rows are enough to estimate the direction.
  constexpr Index kMostRows = 16;
  float* const sum = words();
  float* const row = floats();
  std::fill_n(sum, depth_, 0.0F);
  // Normalise the rows before summing them, so that one token with a huge norm cannot dominate.
  for (Index i = 0, taken = std::min(count, kMostRows); i < taken; ++i) {
    kernels_.scale_shift(row_at((2 * i + 1) * count / (2 * taken), row), factors_, nullptr, depth_, row);
    const float inverse = inverse_squares(kernels_, row, depth_);
    if (inverse > 0) kernels_.add_scaled(row, nullptr, std::sqrt(inverse), depth_, sum);
  }
  balance_and_rotate(kernels_, sum, nullptr, depth_, sum);
  publish(quantize(kernels_, kernels_.int8.operands.rows, sum, padded_));
}

void CommonComponent::find_mean(const float* pixels, Index count, Index channels) const {
  // The count is prime, so that the samples do not line up in a few columns of the map.
  constexpr Index kMostPixels = 61;
  float* const mean = words();
  std::fill_n(mean, channels, 0.0F);
  for (Index i = 0, taken = std::min(count, kMostPixels); i < taken; ++i) {
    kernels_.add_scaled(pixels + (2 * i + 1) * count / (2 * taken) * channels, factors_, 1 / static_cast<float>(taken),
                        channels, mean);
  }
  balance_and_rotate(kernels_, mean, nullptr, channels, mean);
  for (Index at = channels; at < depth_; at += channels) std::copy_n(mean, channels, mean + at);
  publish(quantize(kernels_, kernels_.int8.operands.rows, mean, depth_));
}

void CommonComponent::publish(Quantized quantized) const {
  std::copy_n(reinterpret_cast<const std::int8_t*>(words()), padded_, floats());
  totals() = {quantized.total, inverse_squares(kernels_, floats(), padded_), quantized.scale};
  packed().set_row(0, words());
}

RowScales CommonComponent::to_int8(const float* row, float* out) const {
  const Int8Range& range = kernels_.int8.operands.rows;
  balance_and_rotate(kernels_, row, factors_, depth_, out);
  const float share = kernels_.dot(out, floats(), padded_) * totals().inverse_squares;
  const float scale = kernels_.finest_scale(range, out, floats(), share, padded_);
  return {{scale, kernels_.quantize(out, padded_, scale, range.offset, out, nullptr)}, share};
}

float CommonComponent::centre_pixel(const float* pixel, Index channels, float* out) const {
  if (pixel != nullptr) {
    balance_and_rotate(kernels_, pixel, factors_, channels, out);
  } else {
    std::fill_n(out, channels, 0.0F);
  }
  return kernels_.finest_scale(kernels_.int8.operands.rows, out, floats(), mean_scale(), channels);
}

void CommonComponent::multiply(std::span<const Panel> panels, float* out, Index stride) const {
  cpu::multiply(packed(), {0, 1}, panels, out, stride, nullptr);
}

void CommonComponent::add_remainders(std::span<const std::byte* const> remainders, const float* sums,
                                     float* out) const {
  const MatmulKernel& matmul = kernels_.int8;
  for (Index i = 0; i < std::ssize(remainders); ++i) {
    kernels_.add_remainders(words(), totals().sum, remainders[i], padded_, sums + i * matmul.panel_cols,
                            matmul.operands.zero_point, out + i * matmul.panel_cols);
  }
}

}  // namespace sinew::cpu
