// The inner loops that convert rows to bf16 and integers. Highway includes this file once for each instruction set.
#if defined(SINEW_NARROWING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SINEW_NARROWING_INL_H
#undef SINEW_NARROWING_INL_H
#else
#define SINEW_NARROWING_INL_H
#endif

#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "backends/cpu/kernels/matmul-inl.h"
#include "backends/cpu/kernels/rowwise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sinew::cpu::HWY_NAMESPACE {

inline void round_to_bf16(const float* x, Index count, float* out) {
  for_each_slice(count, [&](auto slice) HWY_ATTR {
    slice.store(as<float>(hn::ShiftLeft<16>(hn::ShiftRight<16>(bf16_in_high_halves(slice.load(x))))), out);
  });
}

/// Stores `narrow(first, second)` for each two slices of a row. An odd count is padded with one zero.
template <class Narrow>
HWY_INLINE void store_pairs(Index count, float* out, const Narrow& narrow) {
  Index at = 0;
  for (; at + 2 * kLanes <= count; at += 2 * kLanes) {
    hn::StoreU(narrow(Slice<true>{at, kLanes}, Slice<true>{at + kLanes, kLanes}), Floats(), out + at / 2);
  }
  if (at == count) return;
  const Slice<false> first{at, std::min(count - at, kLanes)};
  const Slice<false> second{at + first.count, count - at - first.count};
  hn::StoreN(narrow(first, second), Floats(), out + at / 2, ceil_div(count - at, 2));
}

template <class Dot>
HWY_FLATTEN void narrow_to_bf16(const float* x, Index count, float* out) {
  store_pairs(count, out, [&](auto first, auto second) HWY_ATTR { return Dot::narrow(first.load(x), second.load(x)); });
}

/// Stores `narrow(a, b)` for each two vectors of `x`, which is padded with zeros. Returns the number of words.
template <class Narrow>
HWY_INLINE Index store_padded_pairs(const float* x, Index count, float* out, const Narrow& narrow) {
  const auto load = [&](Index at) HWY_ATTR { return at < count ? hn::LoadN(Floats(), x + at, count - at) : all(0); };
  Index at = 0;
  for (; at + 2 * kLanes <= count; at += 2 * kLanes, out += kLanes) {
    hn::StoreU(as<float>(narrow(hn::LoadU(Floats(), x + at), hn::LoadU(Floats(), x + at + kLanes))), Floats(), out);
  }
  if (at < count) hn::StoreU(as<float>(narrow(load(at), load(at + kLanes))), Floats(), out);
  return round_up(count, 2 * kLanes) / 2;
}

/// Rounds `x * factor` to the nearest integer, for a product below 2^22. Highway's NearestInt takes twice as many
/// instructions, because it also saturates.
HWY_INLINE auto nearest_to_product(Vector x, Vector factor) {
  const Vector rounder = all(0x1.8p23F);  // Adding this leaves the nearest integer in the lowest bits.
  return hn::Sub(as<std::int32_t>(hn::MulAdd(x, factor, rounder)), as<std::int32_t>(rounder));
}

/// This leaves room for rounding, which may lengthen a row.
constexpr float kLargestInt16 = 32000;

HWY_INLINE Vector to_int16(Vector first, Vector second, Vector factor) {
  return as<float>(
      hn::OrderedDemote2To(Tag<std::int16_t>(), nearest_to_product(first, factor), nearest_to_product(second, factor)));
}

HWY_INLINE Words int16_of_norm(const float* x, Index count, float norm, float* room) {
  // Below this norm, the squares would underflow. A NaN is kept, so that it reaches the result through the scale.
  constexpr float kShortest = 1e-15F;
  const float scale = std::max(std::sqrt(dot(x, x, count)), kShortest) / norm;
  const auto narrow = [inverse = all(1 / scale)](Vector a, Vector b) HWY_ATTR { return to_int16(a, b, inverse); };
  return {room, store_padded_pairs(x, count, room, narrow), scale};
}

HWY_FLATTEN inline Words narrow_to_int16(const float* x, Index count, float* room) {
  return int16_of_norm(x, count, kLargestInt16, room);
}

inline void widen_bf16(const float* words, Index count, float* out) {
  for_each_slice(count, [&](auto slice) HWY_ATTR { slice.store(slice.load_bf16(words), out); });
}

inline void take_bf16_term(const float* x, Index count, float* term, float* rest) {
  const auto take = [&](auto slice) HWY_ATTR {
    const Vector v = slice.load(x);
    const auto bits = as<std::uint32_t>(v);
    slice.store(hn::Sub(v, as<float>(hn::And(bits, hn::Set(Tag<std::uint32_t>(), 0xFFFF0000)))), rest);
    return bits;
  };
  store_pairs(count, term, [&](auto first, auto second) HWY_ATTR { return high_halves(take(first), take(second)); });
}

/// Stores in `x` the Hadamard butterfly stages that combine `kCount` vectors `distance` apart, which `load` gives.
template <Index kCount, class Load>
HWY_INLINE void butterflies(float* x, Index count, Index distance, const Load& load) {
  for (Index group = 0; group < count; group += kCount * distance) {
    for (Index at = group; at < group + distance; at += kLanes) {
      Vector v[kCount];
      SINEW_UNROLLED for (Index i = 0; i < kCount; ++i) v[i] = load(at + i * distance);
      SINEW_UNROLLED for (Index half = 1; half < kCount; half *= 2) {
        SINEW_UNROLLED for (Index i = 0; i < kCount; ++i) {
          if ((i & half) != 0) continue;
          const Vector sum = hn::Add(v[i], v[i + half]);
          v[i + half] = hn::Sub(v[i], v[i + half]);
          v[i] = sum;
        }
      }
      SINEW_UNROLLED for (Index i = 0; i < kCount; ++i) hn::StoreU(v[i], Floats(), x + at + i * distance);
    }
  }
}

/// Returns `set` in the lanes whose index has this bit, and `clear` in the others.
HWY_INLINE Vector by_lane_bit(std::int32_t bit, float clear, float set) {
  const Tag<std::int32_t> d;
  return hn::IfThenElse(hn::RebindMask(Floats(), hn::TestBit(hn::Iota(d, 0), hn::Set(d, bit))), all(set), all(clear));
}

HWY_FLATTEN inline void rotate(const float* x, const float* factors, const float* signs, Index count, float* out) {
  const Vector scale = all(1 / std::sqrt(static_cast<float>(count)));
  const Vector flips[] = {by_lane_bit(1, 1, -1), by_lane_bit(2, 1, -1), by_lane_bit(4, 1, -1), by_lane_bit(8, 1, -1)};
  butterflies<4>(out, count, kLanes, [&](Index at) HWY_ATTR {
    Vector v = hn::LoadU(Floats(), x + at);
    if (factors != nullptr) v = hn::Mul(v, hn::LoadU(Floats(), factors + at));
    v = hn::Mul(v, hn::Mul(hn::LoadU(Floats(), signs + at), scale));
    const Vector* flip = flips;
    for_each_distance([&](auto swap) HWY_ATTR { v = hn::MulAdd(v, *flip++, swap(v)); });
    return v;
  });
  const auto earlier = [&](Index at) HWY_ATTR { return hn::LoadU(Floats(), out + at); };
  Index distance = 4 * kLanes;
  for (; 8 * distance <= count; distance *= 8) butterflies<8>(out, count, distance, earlier);
  if (4 * distance == count) butterflies<4>(out, count, distance, earlier);
  if (2 * distance == count) butterflies<2>(out, count, distance, earlier);
}

template <bool kHasLimits>
HWY_INLINE float finest_scale_of(const Int8Range& range, float* x, const float* common, float share, Index count) {
  constexpr Index kChainSpan = 32;
  Vector highest = all(0);
  Vector highest_pair = all(0);
  Vector longest = all(0);
  Vector energy = all(0);
  for (Index run = 0; run < count; run += kChainSpan) {
    Vector squares = all(0);
    Vector high = all(0);
    SINEW_UNROLLED for (Index i = 0; i < kChainSpan; i += kLanes) {
      Vector v = hn::LoadU(Floats(), x + run + i);
      if (common != nullptr) {
        v = hn::NegMulAdd(hn::LoadU(Floats(), common + run + i), all(share), v);
        hn::StoreU(v, Floats(), x + run + i);
      }
      high = i == 0 ? hn::Abs(v) : hn::Max(high, hn::Abs(v));
      if (kHasLimits) highest_pair = hn::Max(highest_pair, hn::Abs(hn::Add(v, hn::Reverse2(Floats(), v))));
      squares = hn::MulAdd(v, v, squares);
    }
    highest = hn::Max(highest, high);
    energy = hn::Add(energy, squares);
    if (!kHasLimits) continue;
    // Lanes two apart belong to different chains.
    Index distance = 1;
    for_each_distance([&](auto swap) HWY_ATTR {
      if (std::exchange(distance, 2 * distance) != 2) squares = hn::Add(squares, swap(squares));
    });
    longest = hn::Max(longest, squares);
  }
  // Max may drop a NaN, but a NaN must reach the actions so that it is reported.
  if (!hn::AllTrue(Floats(), hn::IsFinite(energy))) return std::numeric_limits<float>::quiet_NaN();
  // Below this scale, the squares would underflow and no longer bound the chains' norms.
  constexpr float kFinest = 1e-18F;
  const float scale = std::max(kFinest, hn::ReduceMax(Floats(), highest) / 127);
  if (!kHasLimits) return scale;
  const auto within = [](float value, float limit) { return limit > 0 ? value / limit : 0; };
  return std::max({scale, within(hn::ReduceMax(Floats(), highest_pair), range.pair_sum),
                   within(std::sqrt(hn::ReduceMax(Floats(), longest)), range.chain_norm)});
}

HWY_FLATTEN inline float finest_scale(const Int8Range& range, float* x, const float* common, float share, Index count) {
  return range.chain_norm > 0 || range.pair_sum > 0 ? finest_scale_of<true>(range, x, common, share, count)
                                                    : finest_scale_of<false>(range, x, common, share, count);
}

/// Writes `integers(vector)` as bytes, for kInt8Run values of `x`.
template <class Integers>
HWY_INLINE void store_bytes(const float* x, int offset, float* out, const Integers& integers) {
  SINEW_UNROLLED for (Index at = 0; at < kInt8Run; at += 4 * kLanes) {
    const auto pair = [&](Index i) HWY_ATTR {
      return hn::OrderedDemote2To(Tag<std::int16_t>(), integers(hn::LoadU(Floats(), x + at + i * kLanes)),
                                  integers(hn::LoadU(Floats(), x + at + (i + 1) * kLanes)));
    };
    const auto bytes = as<std::uint8_t>(hn::OrderedDemote2To(Tag<std::int8_t>(), pair(0), pair(2)));
    hn::StoreU(as<float>(hn::Add(bytes, hn::Set(Tag<std::uint8_t>(), offset))), Floats(), out + at / 4);
  }
}

/// The 2-bit remainders of 16 words are packed into four. Packed word j holds those of word 4p + j at bit 2p of each
/// byte.
constexpr Index kRemainderWords = kInt8Run / kRemaindersPerWord;

HWY_INLINE void store_remainders(const float* run, Vector inverse, std::uint32_t* out) {
  float quarters[kInt8Run / 4];
  store_bytes(run, 0, quarters, [&](Vector v) HWY_ATTR {
    const Vector steps = hn::Mul(v, inverse);
    const Vector rest = hn::Sub(steps, hn::ConvertTo(Floats(), hn::NearestInt(steps)));
    return hn::NearestInt(hn::Clamp(hn::MulAdd(rest, all(4), all(1.5F)), all(0), all(3)));
  });
  std::uint32_t words[kInt8Run / 4];
  std::memcpy(words, quarters, sizeof words);
  for (Index j = 0; j < kRemainderWords; ++j) {
    out[j] = words[j] | words[4 + j] << 2 | words[8 + j] << 4 | words[12 + j] << 6;
  }
}

HWY_FLATTEN inline std::int32_t quantize(const float* x, Index count, float scale, int offset, float* out,
                                         std::uint32_t* remainders) {
  const Vector inverse = all(1 / scale);
  auto total = hn::Zero(Tag<std::int32_t>());
  for (Index at = 0; at < count; at += kInt8Run) {
    if (remainders != nullptr) store_remainders(x + at, inverse, remainders + at / kRemaindersPerWord);
    store_bytes(x + at, offset, out + at / 4, [&](Vector v) HWY_ATTR {
      const auto rounded = hn::NearestInt(hn::Mul(v, inverse));
      total = hn::Add(total, rounded);
      return rounded;
    });
  }
  return std::isfinite(scale) ? hn::ReduceSum(Tag<std::int32_t>(), total) : 0;
}

template <class Dot>
void add_remainders(const float* row, std::int32_t row_total, const std::byte* panel, Index count, const float* sums,
                    int zero_point, float* out) {
  const Tag<std::int32_t> integers;
  const auto* words = reinterpret_cast<const std::uint32_t*>(panel);
  // Every other remainder is masked where it stands, four times too large, which saves half of the shifts.
  Vector totals[kTileVectors][2];
  SINEW_UNROLLED for (auto& pair : totals) pair[0] = pair[1] = all(0);
  for (const float* const end = row + count / 4; row != end;
       row += kInt8Run / 4, words += kRemainderWords * kPanelCols) {
    SINEW_UNROLLED for (Index i = 0; i < kRemainderWords * kPanelCols; i += 16) __builtin_prefetch(words + 512 + i);
    SINEW_UNROLLED for (Index v = 0; v < kTileVectors; ++v) {
      Vector run[2] = {all(0), all(0)};
      SINEW_UNROLLED for (Index j = 0; j < kRemainderWords; ++j) {
        const auto bits = hn::Load(Tag<std::uint32_t>(), words + j * kPanelCols + v * kLanes);
        SINEW_UNROLLED for (Index p = 0; p < 4; ++p) {
          const auto mask = hn::Set(Tag<std::uint32_t>(), p % 2 == 0 ? 0x03030303 : 0x0C0C0C0C);
          const Vector quarters = as<float>(hn::And(p < 2 ? bits : hn::ShiftRight<4>(bits), mask));
          run[p % 2] = Dot::add(all(row[4 * p + j]), quarters, run[p % 2]);
        }
      }
      SINEW_UNROLLED for (Index i = 0; i < 2; ++i) totals[v][i] = Dot::join(run[i], totals[v][i]);
    }
  }
  // A remainder q stands for the middle of its quarter, which is (2q - 3) / 8 of a quantisation step.
  SINEW_UNROLLED for (Index v = 0; v < kTileVectors; ++v) {
    const auto total = hn::Add(as<std::int32_t>(totals[v][0]), hn::ShiftRight<2>(as<std::int32_t>(totals[v][1])));
    const auto eighths = hn::Sub(hn::Add(total, total), hn::Set(integers, 3 * row_total));
    const auto steps =
        hn::Sub(as<std::int32_t>(hn::LoadU(Floats(), sums + v * kLanes)), hn::Set(integers, row_total * zero_point));
    hn::StoreU(hn::MulAdd(hn::ConvertTo(Floats(), eighths), all(0.125F), hn::ConvertTo(Floats(), steps)), Floats(),
               out + v * kLanes);
  }
}

}  // namespace sinew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
