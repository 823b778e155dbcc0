// The inner loops that work along one row. Highway includes this once for each instruction set.
#if defined(SINEW_ROWWISE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SINEW_ROWWISE_INL_H
#undef SINEW_ROWWISE_INL_H
#else
#define SINEW_ROWWISE_INL_H
#endif

#include <hwy/highway.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "backends/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sinew::cpu::HWY_NAMESPACE {

/// Below e^-64, a term no longer changes a float32 sum, and it would lead to slow denormals.
constexpr float kExponentLimit = 64;

/// Computes e^x to within 3e-7 for |x| <= kExponentLimit, and keeps NaN. Highway's Exp covers all floats, but costs
/// twice as much.
HWY_INLINE Vector limited_exp(Vector x) {
  constexpr float kRounder = 0x1.8p23F;  // Adding this leaves the nearest integer in the lowest bits.
  const Vector shifted = hn::MulAdd(x, all(std::numbers::log2e_v<float>), all(kRounder));
  const Vector twos = hn::Sub(shifted, all(kRounder));
  // ln 2 is split into two parts, so that the multiplication by the first is exact.
  const Vector rest = hn::NegMulAdd(twos, all(-2.12194440e-4F), hn::NegMulAdd(twos, all(0.693359375F), x));
  Vector series = all(1.0F / 720);
  SINEW_UNROLLED for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = hn::MulAdd(series, rest, all(term));
  }
  const auto exponent = hn::Add(as<std::uint32_t>(shifted), hn::Set(Tag<std::uint32_t>(), 127));
  return hn::Mul(series, as<float>(hn::ShiftLeft<23>(exponent)));
}

/// Computes 2^(x * scale) to within 1e-4, for a power between -126 and 127. It costs half as much as limited_exp.
HWY_INLINE Vector rough_exp2(Vector x, Vector scale) {
  // Adding this leaves the nearest integer in the lowest bits, with the bias of a float's exponent.
  const Vector rounder = all(0x1.8p23F + 127);
  const Vector shifted = hn::MulAdd(x, scale, rounder);
  const Vector rest = hn::MulAdd(x, scale, hn::Sub(rounder, shifted));
  Vector series = all(0.05517167F);
  SINEW_UNROLLED for (const float term : {0.24261112F, 0.69326099F, 0.99992807F}) {
    series = hn::MulAdd(series, rest, all(term));
  }
  return hn::Mul(series, as<float>(hn::ShiftLeft<23>(as<std::uint32_t>(shifted))));
}

/// Computes x * sigmoid(gate).
template <bool kIsRough>
HWY_INLINE Vector gated_by(Vector x, Vector gate) {
  const Vector limited = hn::Clamp(gate, all(-kExponentLimit), all(kExponentLimit));
  const Vector power =
      kIsRough ? rough_exp2(limited, all(-std::numbers::log2e_v<float>)) : limited_exp(hn::Neg(limited));
  return hn::Div(x, hn::Add(all(1), power));
}

template <bool kIsRough>
HWY_INLINE Vector gelu_tanh(Vector x) {
  // (1 + tanh(u)) / 2 = sigmoid(2u)
  constexpr float kTwoRootTwoOverPi = 1.5957691216057308F;
  const Vector slope = hn::MulAdd(hn::Mul(x, x), all(kTwoRootTwoOverPi * 0.044715F), all(kTwoRootTwoOverPi));
  return gated_by<kIsRough>(x, hn::Mul(x, slope));
}

inline void scale_shift(const float* x, const float* scale, const float* shift, Index count, float* out) {
  for_each_slice(count, [&](auto slice) HWY_ATTR {
    const Vector factor = scale != nullptr ? slice.load(scale) : all(1);
    slice.store(hn::MulAdd(slice.load(x), factor, shift != nullptr ? slice.load(shift) : all(0)), out);
  });
}

inline void maximum(const float* x, const float* y, Index count, float* out) {
  for_each_slice(count, [&](auto slice) HWY_ATTR {
    const Vector a = slice.load(x);
    const Vector b = y != nullptr ? slice.load(y) : all(0);
    slice.store(hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b), out);
  });
}

inline float dot(const float* x, const float* y, Index count) {
  Vector sums[4] = {all(0), all(0), all(0), all(0)};
  Index at = 0;
  for (; at + 4 * kLanes <= count; at += 4 * kLanes) {
    SINEW_UNROLLED for (Index i = 0; i < 4; ++i) {
      const Slice<true> slice{at + i * kLanes, kLanes};
      sums[i] = hn::MulAdd(slice.load(x), slice.load(y), sums[i]);
    }
  }
  Vector sum = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
  for_each_slice(count - at,
                 [&](auto slice) HWY_ATTR { sum = hn::MulAdd(slice.load(x + at), slice.load(y + at), sum); });
  return hn::ReduceSum(Floats(), sum);
}

inline void add_scaled(const float* x, const float* y, float factor, Index count, float* sums) {
  for_each_slice(count, [&](auto slice) HWY_ATTR {
    const Vector term = y != nullptr ? hn::Mul(slice.load(x), slice.load(y)) : slice.load(x);
    slice.store(hn::MulAdd(term, all(factor), slice.load(sums)), sums);
  });
}

/// This is not vectorised, because only small layers use it.
HWY_NOINLINE inline void gelu_erf(float* x) {
  for (Index i = 0; i < kLanes; ++i) x[i] = x[i] * (1 + std::erf(x[i] / std::numbers::sqrt2_v<float>)) / 2;
}

/// Calls `apply` with the activation as a function of a vector. A rough one may err by 1e-4 of its result.
template <bool kIsRough = false, class Apply>
HWY_INLINE void with_activation(graph::Activation activation, const Apply& apply) {
  switch (activation) {
    case graph::Activation::none:
      return apply([](Vector v) HWY_ATTR { return v; });
    case graph::Activation::gelu_tanh:
      return apply([](Vector v) HWY_ATTR { return gelu_tanh<kIsRough>(v); });
    case graph::Activation::silu:
      return apply([](Vector v) HWY_ATTR { return gated_by<kIsRough>(v, v); });
    case graph::Activation::relu:  // This avoids Max, which would drop a NaN.
      return apply([](Vector v) HWY_ATTR { return hn::IfThenZeroElse(hn::Lt(v, all(0)), v); });
    case graph::Activation::gelu_erf:
      return apply([](Vector v) HWY_ATTR {
        float lanes[kLanes];
        hn::StoreU(v, Floats(), lanes);
        gelu_erf(lanes);
        return hn::LoadU(Floats(), lanes);
      });
  }
}

inline void activate(graph::Activation activation, const float* x, Index count, float* out) {
  with_activation(activation, [&](const auto& function) HWY_ATTR {
    for_each_slice(count, [&](auto slice) HWY_ATTR { slice.store(function(slice.load(x)), out); });
  });
}

constexpr Index kFinishLookahead = 4;

template <class Dot, bool kIsInt8, class Function>
HWY_INLINE void finish_rows(const FinishArgs args, const Function& function) {
  for (Index row = 0; row < args.rows; ++row) {
    const RowScales scales = kIsInt8 ? args.row_scales[row] : RowScales();
    const auto correction = hn::Set(Tag<std::int32_t>(), scales.own.total * args.zero_point);
    for_each_slice(args.cols, [&](auto slice) HWY_ATTR {
      const auto result_of = [&](const ColumnSums& part) HWY_ATTR {
        Vector v = slice.load(part.sums + row * args.stride);
        if constexpr (kIsInt8) {
          v = hn::Mul(hn::ConvertTo(Floats(), hn::Sub(as<std::int32_t>(v), correction)), all(scales.own.scale));
          v = hn::Mul(hn::MulAdd(slice.load(part.common), all(scales.common_scale), v), slice.load(part.scales));
        }
        return part.bias != nullptr ? hn::Add(v, slice.load(part.bias)) : v;
      };
      // The result's memory is rarely in the cache, and its rows are too far apart for the hardware to prefetch.
      float* const out = args.out + row * args.out_stride;
      __builtin_prefetch(out + kFinishLookahead * args.out_stride + (args.is_narrow ? slice.at / 2 : slice.at), 1);
      Vector result = result_of(args.activated);
      if (args.residual != nullptr) {
        const float* const residual = args.residual + row * args.out_stride;
        __builtin_prefetch(residual + kFinishLookahead * args.out_stride + slice.at);
        result = hn::Add(result, slice.load(residual));
      }
      result = function(result);
      if (args.factor.sums != nullptr) result = hn::Mul(result, result_of(args.factor));
      args.is_narrow ? slice.store_narrowed(Dot::narrow(result, result), out) : slice.store(result, out);
    });
  }
}

template <class Dot>
HWY_FLATTEN void finish(const FinishArgs& args) {
  if (args.row_scales == nullptr) {
    return with_activation(args.activation,
                           [&](const auto& function) HWY_ATTR { finish_rows<Dot, false>(args, function); });
  }
  // A rough activation errs a hundred times less than the int8 matmul before it.
  with_activation<true>(args.activation,
                        [&](const auto& function) HWY_ATTR { finish_rows<Dot, true>(args, function); });
}

inline void norm(graph::op::Norm norm, const float* x, const float* scale, const float* shift, Index count,
                 float* out) {
  float mean = 0;
  if (norm.kind == graph::NormKind::layer) {
    Vector sum = all(0);
    for_each_slice(count, [&](auto slice) HWY_ATTR { sum = hn::Add(sum, slice.load(x)); });
    mean = hn::ReduceSum(Floats(), sum) / static_cast<float>(count);
  }
  Vector squares = all(0);
  for_each_slice(count, [&](auto slice) HWY_ATTR {
    const Vector centred = hn::Sub(slice.load(x, mean), all(mean));
    squares = hn::MulAdd(centred, centred, squares);
  });
  const float variance = hn::ReduceSum(Floats(), squares) / static_cast<float>(count);
  // An overflow must show in the actions, and not turn the row into zeros.
  const float factor = std::isinf(variance) ? variance : 1 / std::sqrt(variance + norm.epsilon);
  for_each_slice(count, [&](auto slice) HWY_ATTR {
    const Vector unit = hn::Mul(hn::Sub(slice.load(x), all(mean)), all(factor));
    slice.store(hn::MulAdd(unit, slice.load(scale), shift != nullptr ? slice.load(shift) : all(0)), out);
  });
}

/// Computes e^exponent, for an exponent that is not positive.
HWY_INLINE Vector softmax_numerator(Vector exponent) {
  // A NaN does not compare below the limit, so it reaches the result.
  const auto is_lost = hn::Lt(exponent, all(-kExponentLimit));
  return hn::IfThenZeroElse(is_lost, limited_exp(hn::IfThenZeroElse(is_lost, exponent)));
}

inline float exponentiate(const float* x, Index count, float* out) {
  constexpr float kMasked = -std::numeric_limits<float>::infinity();
  Vector highest = all(kMasked);
  for_each_slice(count, [&](auto slice) HWY_ATTR { highest = hn::Max(highest, slice.load(x, kMasked)); });
  highest = hn::MaxOfLanes(Floats(), highest);

  Vector sum = all(0);
  for_each_slice(count, [&](auto slice) HWY_ATTR {
    const Vector weight = softmax_numerator(hn::Sub(slice.load(x, kMasked), highest));
    slice.store(weight, out);
    sum = hn::Add(sum, weight);
  });
  return hn::ReduceSum(Floats(), sum);
}

inline void multiply_by(const float* x, float factor, Index count, float* out) {
  for_each_slice(count, [&](auto slice) HWY_ATTR { slice.store(hn::Mul(slice.load(x), all(factor)), out); });
}

inline void rope(const float* x, const float* cos, const float* sin, Index head_dim, float* out) {
  const Index half = head_dim / 2;
  for_each_slice(half, [&](auto slice) HWY_ATTR {
    const Vector p = slice.load(x);
    const Vector q = slice.load(x + half);
    slice.store(hn::NegMulAdd(q, slice.load(sin), hn::Mul(p, slice.load(cos))), out);
    slice.store(hn::MulAdd(p, slice.load(sin + half), hn::Mul(q, slice.load(cos + half))), out + half);
  });
}

}  // namespace sinew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
