// Multiplies tiles on the tensor cores, straight from global memory.
//
// A warp multiplies 16 rows by 8 columns over a depth of 32. Its threads form 8 groups of 4. A thread holds a slice of
// 8 neighbouring depths, for the rows `group` and `group + 8` and for the column `group`. The instructions expect the
// depths in another order, but a sum does not depend on the order, as long as both operands use the same one.
#pragma once

#include <cstring>
#include <type_traits>

#include "backends/torch/module/cuda/mma.h"

namespace sinew::aten::cuda {

constexpr int kTileRows = 16;
constexpr int kTileColumns = 8;
constexpr int kTileDepth = 32;
constexpr int kSlice = 8;
constexpr int kWarps = 8;
constexpr int kThreads = kWarps * kWarp;

template <class Number>
using Slice = Pack<Number, kSlice>;

/// A thread's position in its block.
struct Lane {
  int thread = static_cast<int>(threadIdx.x);
  int warp = thread / kWarp;
  int group = thread % kWarp / 4;
  int in_group = thread % 4;
};

/// Gathers `kSize` values from `first` on. `read(column)` returns `kCount` of them.
template <class Number, int kSize, int kCount, class Read>
__device__ Pack<Number, kSize> gather(int first, const Read& read) {
  Pack<Number, kSize> all;
#pragma unroll
  for (int start = 0; start < kSize; start += kCount) {
    const Pack<Number, kCount> part = read(first + start);
    for (int i = 0; i < kCount; ++i) all.at[start + i] = part.at[i];
  }
  return all;
}

/// Loads `kSize` values of a row. Those past its width are zero.
template <int kCount, int kSize = kSlice, class Number>
__device__ Pack<Number, kSize> slice_of(Number* row, int first, int width) {
  return gather<Number, kSize, kCount>(first, [=](int column) {
    Pack<Number, kCount> part = {};
    if (column < width) part = pack_at<kCount>(row + column);
    return part;
  });
}

template <class To, class From>
__device__ To same_bits(const From& from) {
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

template <class Number>
__device__ void multiply_once(Floats<4>& sums, const Slice<Number>& upper, const Slice<Number>& lower,
                              const Slice<Number>& column) {
  constexpr int kWords = sizeof(Slice<Number>) / sizeof(unsigned);
  const auto u = same_bits<Pack<unsigned, kWords>>(upper);
  const auto l = same_bits<Pack<unsigned, kWords>>(lower);
  const auto c = same_bits<Pack<unsigned, kWords>>(column);
#pragma unroll
  for (int i = 0; i < kWords; i += 2) {
    mma(Number(), sums, {{u.at[i], l.at[i], u.at[i + 1], l.at[i + 1]}}, {{c.at[i], c.at[i + 1]}});
  }
}

/// A float32 slice as the sum of two TF32 slices.
struct TwoTerms {
  __device__ explicit TwoTerms(const Slice<float>& whole) {
    for (int i = 0; i < kSlice; ++i) {
      high.at[i] = same_bits<float>((same_bits<unsigned>(whole.at[i]) + 0x1000U) & 0xFFFFE000U);
      low.at[i] = whole.at[i] - high.at[i];
    }
  }

  Slice<float> high, low;
};

/// Adds one tile's products to `sums`. These are the columns `2 * in_group` and `2 * in_group + 1`, first of the upper
/// row and then of the lower one. float32 takes three TF32 matmuls to keep its accuracy.
template <class Number>
__device__ void multiply_add(Floats<4>& sums, const Slice<Number>& upper, const Slice<Number>& lower,
                             const Slice<Number>& column) {
  if constexpr (std::is_same_v<Number, float>) {
    const TwoTerms u(upper);
    const TwoTerms l(lower);
    const TwoTerms c(column);
    multiply_once(sums, u.low, l.low, c.high);
    multiply_once(sums, u.high, l.high, c.low);
    multiply_once(sums, u.high, l.high, c.high);
  } else {
    multiply_once(sums, upper, lower, column);
  }
}

/// Picks a kernel's instantiation. `visit` gets a number of the given type, and how many values one load may take.
template <class Visit>
const char* with_variant(Type type, bool is_aligned, const Visit& visit) {
  const auto with_count = [&](auto number) {
    return is_aligned ? visit(number, std::integral_constant<int, kSlice>())
                      : visit(number, std::integral_constant<int, 1>());
  };
  if (type == Type::bf16) return with_count(__nv_bfloat16());
  return type == Type::f16 ? with_count(__half()) : with_count(0.0F);
}

}  // namespace sinew::aten::cuda
