// Multiplies tiles on the tensor cores, straight from global memory.
//
// A warp multiplies 16 rows by 8 columns over a depth of 32. Its threads form 8 groups of 4. A thread holds a slice of
// 8 neighbouring depths, for the rows `group` and `group + 8` and for the column `group`. The instructions expect the
// depths in another order, but a sum does not depend on the order, as long as both operands use the same one.
#pragma once

#include <type_traits>

#include "backends/torch/module/cuda/mma.h"

namespace sinew::aten::cuda {

constexpr int kTileRows = 16;
constexpr int kTileColumns = 8;
constexpr int kTileDepth = 32;
constexpr int kSlice = 8;
constexpr int kWarps = 8;
constexpr int kThreads = kWarps * kWarp;

/// Operands stay packed in 32-bit words. nvcc would unpack 16-bit values right after each load, and so wait for
/// the loads one by one.
template <class Number, int kSize>
using Words = Pack<unsigned, kSize * sizeof(Number) / sizeof(unsigned)>;
template <class Number>
using Slice = Words<Number, kSlice>;

/// It takes this many instructions to multiply a slice.
template <class Number>
constexpr int kInstructions = sizeof(Slice<Number>) / (2 * sizeof(unsigned));

/// A thread's position in its block.
struct Lane {
  int thread = static_cast<int>(threadIdx.x);
  int warp = thread / kWarp;
  int group = thread % kWarp / 4;
  int in_group = thread % 4;
};

/// Gathers `kSize` values from `first` on. `read(column)` returns `kCount` of them.
template <class Number, int kSize, int kCount, class Read>
__device__ Words<Number, kSize> gather(int first, const Read& read) {
  Pack<Number, kSize> all;
#pragma unroll
  for (int start = 0; start < kSize; start += kCount) {
    const Pack<Number, kCount> part = read(first + start);
    for (int i = 0; i < kCount; ++i) all.at[start + i] = part.at[i];
  }
  return same_bits<Words<Number, kSize>>(all);
}

/// Loads `kSize` values of a row. Those past its width are zero.
template <int kCount, int kSize = kSlice, class Number>
__device__ Words<Number, kSize> slice_of(Number* row, int first, int width) {
  if constexpr (kCount >= kSize) {
    Words<Number, kSize> words = {};
    if (first < width) words = *reinterpret_cast<Words<Number, kSize>*>(row + first);
    return words;
  } else {
    return gather<Number, kSize, 1>(
        first, [=](int column) { return Pack<Number, 1>{{column < width ? row[column] : Number()}}; });
  }
}

/// Returns what one instruction takes from the slices of a thread's two rows.
template <class Number>
__device__ Pack<unsigned, 4> left_operand(const Slice<Number>& upper, const Slice<Number>& lower, int instruction) {
  const int i = 2 * instruction;
  return {{upper.at[i], lower.at[i], upper.at[i + 1], lower.at[i + 1]}};
}

template <class Number>
__device__ Pack<unsigned, 2> right_operand(const Slice<Number>& column, int instruction) {
  return {{column.at[2 * instruction], column.at[2 * instruction + 1]}};
}

/// A float32 operand as the sum of two TF32 operands.
template <int kWords>
struct TwoTerms {
  __device__ explicit TwoTerms(const Pack<unsigned, kWords>& whole) {
    for (int i = 0; i < kWords; ++i) {
      high.at[i] = (whole.at[i] + 0x1000U) & 0xFFFFE000U;
      low.at[i] = same_bits<unsigned>(same_bits<float>(whole.at[i]) - same_bits<float>(high.at[i]));
    }
  }

  Pack<unsigned, kWords> high, low;
};

/// Adds one instruction's products to `sums`. These are the columns `2 * in_group` and `2 * in_group + 1`, first of the
/// upper row and then of the lower one. float32 takes three TF32 instructions to keep its accuracy.
template <class Number>
__device__ void multiply_add(Floats<4>& sums, const Pack<unsigned, 4>& left, const Pack<unsigned, 2>& right) {
  if constexpr (std::is_same_v<Number, float>) {
    const TwoTerms<4> a(left);
    const TwoTerms<2> b(right);
    mma(Number(), sums, a.low, b.high);
    mma(Number(), sums, a.high, b.low);
    mma(Number(), sums, a.high, b.high);
  } else {
    mma(Number(), sums, left, right);
  }
}

/// Multiplies a tile of rows by several tiles of columns.
template <class Number, int kTiles>
__device__ void multiply_add(Floats<4> (&sums)[kTiles], const Slice<Number>& upper, const Slice<Number>& lower,
                             const Slice<Number> (&columns)[kTiles]) {
#pragma unroll
  for (int i = 0; i < kInstructions<Number>; ++i) {
    const Pack<unsigned, 4> left = left_operand<Number>(upper, lower, i);
#pragma unroll
    for (int t = 0; t < kTiles; ++t) multiply_add<Number>(sums[t], left, right_operand<Number>(columns[t], i));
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
