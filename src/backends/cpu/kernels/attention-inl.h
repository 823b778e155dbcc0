// The inner loops around attention's matmuls. Highway includes this file once for each instruction set.
#if defined(SINEW_ATTENTION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SINEW_ATTENTION_INL_H
#undef SINEW_ATTENTION_INL_H
#else
#define SINEW_ATTENTION_INL_H
#endif

#include "backends/cpu/kernels/narrowing-inl.h"
#include "backends/cpu/kernels/rowwise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sinew::cpu::HWY_NAMESPACE {

struct FloatAttention {
  static Words convert_key(const float* x, Index count, float* /*room*/) { return {x, count}; }
  static Words convert_value(const float* x, Index count, float* room) { return convert_key(x, count, room); }
  static const float* join_values(const float* const* rows, Index /*count*/, float* /*room*/) { return rows[0]; }
  static void unscale(const float* sums, float factor, Index count, float* out) {
    multiply_by(sums, factor, count, out);
  }

  static float weigh(const ScoreRow& row) {
    const float total = exponentiate(row.scores, row.scale, row.seen, row.scores);
    std::fill(row.scores + row.seen, row.scores + row.keys, 0.0F);
    return 1 / total;
  }
};

/// Holds what the 16-bit types share. They work on two vectors of floats at a time, which give one of words.
struct NarrowAttention {
  static constexpr Index kStep = 2 * kLanes;

  /// Computes a softmax's numerators to within 1e-4, which is finer than they are rounded afterwards.
  class Numerators {
   public:
    /// `score(at)` gives the scores as floats. The row is masked in place, up to a whole step.
    template <class Score>
    HWY_INLINE Numerators(const ScoreRow& row, const Score& score)
        : scale_(all(row.scale * std::numbers::log2e_v<float>)), lowest_(hn::Div(all(-40), scale_)) {
      const Vector masked = all(-std::numeric_limits<float>::infinity());
      Vector even = masked;
      Vector odd = masked;
      Index at = 0;
      for (; at + kStep <= row.seen; at += kStep) {
        even = hn::Max(even, score(at));
        odd = hn::Max(odd, score(at + kLanes));
      }
      for (; at < round_up(row.keys, kStep); at += kLanes) {
        const Vector v = hn::IfThenElse(hn::FirstN(Floats(), std::max<Index>(0, row.seen - at)), score(at), masked);
        hn::Store(v, Floats(), row.scores + at);
        even = hn::Max(even, v);
      }
      highest_ = hn::MaxOfLanes(Floats(), hn::Max(even, odd));
    }

    HWY_INLINE Vector operator()(const float* scores) {
      const Vector x = hn::Sub(hn::Load(Floats(), scores), highest_);
      // A NaN does not compare below the limit, so it reaches the total.
      const Vector numerator = hn::IfThenZeroElse(hn::Lt(x, lowest_), rough_exp2(x, scale_));
      total_ = hn::Add(total_, numerator);
      return numerator;
    }

    HWY_INLINE float total() const { return hn::ReduceSum(Floats(), total_); }

   private:
    Vector scale_;
    Vector lowest_;
    Vector highest_;
    Vector total_ = all(0);
  };

  static const float* join_values(const float* const* rows, Index count, float* room) {
    for (Index at = 0; at < count; at += kStep) {
      const auto load = [&](const float* row) HWY_ATTR {
        return as<std::uint16_t>(row != nullptr ? hn::LoadU(Floats(), row + at / 2) : all(0));
      };
      hn::StoreInterleaved2(load(rows[0]), load(rows[1]), Tag<std::uint16_t>(),
                            reinterpret_cast<std::uint16_t*>(room + at));
    }
    return room;
  }
};

template <class Dot>
struct Bf16Attention : NarrowAttention {
  HWY_FLATTEN static Words convert_key(const float* x, Index count, float* room) {
    return {room, store_padded_pairs(x, count, room, [](Vector a, Vector b) HWY_ATTR { return Dot::narrow(a, b); })};
  }
  static Words convert_value(const float* x, Index count, float* room) { return convert_key(x, count, room); }
  static void unscale(const float* sums, float factor, Index count, float* out) {
    multiply_by(sums, factor, count, out);
  }

  static float weigh(const ScoreRow& row) {
    float* const scores = row.scores;
    Numerators numerators(row, [&](Index at) HWY_ATTR { return hn::Load(Floats(), scores + at); });
    for (Index at = 0, keys = row.keys; at < keys; at += kStep) {
      const Vector first = numerators(scores + at);
      hn::Store(Dot::narrow(first, numerators(scores + at + kLanes)), Floats(), scores + at / 2);
    }
    return 1 / numerators.total();
  }
};

/// Every query, key and value has its own scale. No sum can overflow 32 bits: a score is at most the product of two L2
/// norms, and a result is at most the total of the weights times the largest value.
struct Int16Attention : NarrowAttention {
  static constexpr float kValueNorm = 4000;
  static constexpr float kWeightTotal = 500000;

  static Words convert_key(const float* x, Index count, float* room) { return narrow_to_int16(x, count, room); }
  HWY_FLATTEN static Words convert_value(const float* x, Index count, float* room) {
    return int16_of_norm(x, count, kValueNorm, room);
  }

  HWY_FLATTEN static float weigh(const ScoreRow& shared) {
    const ScoreRow row = shared;
    Numerators numerators(row, [&](Index at) HWY_ATTR {
      const Vector sums = hn::ConvertTo(Floats(), as<std::int32_t>(hn::Load(Floats(), row.scores + at)));
      const Vector scores = hn::Mul(sums, hn::Load(Floats(), row.key_scales + at));
      hn::Store(scores, Floats(), row.scores + at);
      return scores;
    });
    // The values' scales move into the weights, because the matmul sums over the values.
    const Index padded = round_up(row.keys, kStep);
    Vector total = all(0);
    Vector highest = all(0);
    for (Index at = 0; at < padded; at += kLanes) {
      const Vector weights = hn::Mul(numerators(row.scores + at), hn::Load(Floats(), row.value_scales + at));
      hn::Store(weights, Floats(), row.scores + at);
      total = hn::Add(total, weights);
      highest = hn::Max(highest, weights);
    }
    // Rounding at most doubles a weight, and adds at most a half to it.
    const float room = std::max(kWeightTotal - static_cast<float>(row.keys) / 2, kWeightTotal / 2);
    const float scale =
        std::max(hn::ReduceSum(Floats(), total) / room, hn::ReduceMax(Floats(), highest) / kLargestInt16);
    store_int16(row.scores, padded, scale, row.scores);
    return scale / numerators.total();
  }

  static void unscale(const float* sums, float factor, Index count, float* out) {
    for_each_slice(count, [&](auto slice) HWY_ATTR {
      slice.store(hn::Mul(hn::ConvertTo(Floats(), as<std::int32_t>(slice.load(sums))), all(factor)), out);
    });
  }
};

template <class Dot>
AttentionKernels attention_around() {
  using Narrow = std::conditional_t<Dot::kPrecision == Precision::bf16, Bf16Attention<Dot>, Int16Attention>;
  using Steps = std::conditional_t<Dot::kPrecision == Precision::f32, FloatAttention, Narrow>;
  return {kMatmul<Dot>, Steps::convert_key, Steps::convert_value, Steps::join_values, Steps::weigh, Steps::unscale};
}

}  // namespace sinew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
