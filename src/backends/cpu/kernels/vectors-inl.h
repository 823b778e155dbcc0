// The vector types and helpers that all kernels use. Highway includes this file once for each instruction set.
#if defined(SINEW_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SINEW_VECTORS_INL_H
#undef SINEW_VECTORS_INL_H
#else
#define SINEW_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include "backends/cpu/kernels/kernels.h"

#define SINEW_UNROLLED _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace sinew::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr Index kLanes = hn::MaxLanes(Floats());

/// Describes a vector of the same size with lanes of another type.
template <class Lane>
using Tag = hn::Repartition<Lane, Floats>;

template <class Lane, class Any>
HWY_INLINE auto as(Any bits) {
  return hn::BitCast(Tag<Lane>(), bits);
}

/// Rounds to the nearest bfloat16, with ties to even. The low half of each lane is garbage.
HWY_INLINE auto bf16_in_high_halves(Vector x) {
  const Tag<std::uint32_t> d;
  const auto bits = as<std::uint32_t>(x);
  const auto rounded = hn::Add(hn::Add(bits, hn::Set(d, 0x7FFF)), hn::And(hn::ShiftRight<16>(bits), hn::Set(d, 1)));
  return hn::IfThenElse(hn::RebindMask(d, hn::IsNaN(x)), hn::Set(d, 0x7FC00000), rounded);
}

/// Returns the high 16 bits of each lane of `first`, and then of `second`.
HWY_INLINE Vector high_halves(hn::Vec<Tag<std::uint32_t>> first, hn::Vec<Tag<std::uint32_t>> second) {
  return as<float>(hn::ConcatOdd(Tag<std::uint16_t>(), as<std::uint16_t>(second), as<std::uint16_t>(first)));
}

/// One vector's worth of a row. The last may be partial: it reads as `fill` past the end, and writes nothing there.
template <bool kWhole>
struct Slice {
  Index at;
  Index count;

  HWY_INLINE Vector load(const float* row, float fill = 0) const {
    if constexpr (kWhole) return hn::LoadU(Floats(), row + at);
    return hn::LoadNOr(hn::Set(Floats(), fill), Floats(), row + at, count);
  }

  HWY_INLINE void store(Vector value, float* row) const {
    if constexpr (kWhole) {
      hn::StoreU(value, Floats(), row + at);
    } else {
      hn::StoreN(value, Floats(), row + at, count);
    }
  }

  HWY_INLINE Vector load_bf16(const float* words) const {
    const hn::Rebind<std::uint16_t, Floats> d;
    const auto* row = reinterpret_cast<const std::uint16_t*>(words) + at;
    const auto bits = hn::PromoteTo(Tag<std::uint32_t>(), kWhole ? hn::LoadU(d, row) : hn::LoadN(d, row, count));
    return as<float>(hn::ShiftLeft<16>(bits));
  }

  /// Stores the 16-bit values in the lower half of `narrowed`.
  HWY_INLINE void store_narrowed(Vector narrowed, float* words) const {
    const hn::Half<Tag<std::uint16_t>> d;
    auto* row = reinterpret_cast<std::uint16_t*>(words) + at;
    const auto bits = hn::LowerHalf(d, as<std::uint16_t>(narrowed));
    kWhole ? hn::StoreU(bits, d, row) : hn::StoreN(bits, d, row, count);
  }
};

template <class Body>
HWY_INLINE void for_each_slice(Index count, const Body& body) {
  Index at = 0;
  for (; at + kLanes <= count; at += kLanes) body(Slice<true>{at, kLanes});
  if (at < count) body(Slice<false>{at, count - at});
}

HWY_INLINE Vector all(float value) { return hn::Set(Floats(), value); }

/// Calls `visit(swap)` for 1, 2, 4 and so on below kLanes, where `swap(v)` exchanges the lanes that far apart.
template <class Visit>
HWY_INLINE void for_each_distance(const Visit& visit) {
  visit([](Vector v) HWY_ATTR { return hn::Reverse2(Floats(), v); });
  visit([](Vector v) HWY_ATTR { return hn::Shuffle1032(v); });
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  visit([](Vector v) HWY_ATTR { return hn::SwapAdjacentBlocks(v); });
#endif
#if HWY_TARGET == HWY_AVX3
  visit([](Vector v) HWY_ATTR { return hn::ConcatLowerUpper(Floats(), v, v); });
#endif
}

}  // namespace sinew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
