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

/// One row of a tile of scores, and the place of its weights.
class ScoreRow {
 public:
  HWY_INLINE ScoreRow(const ScoreTile& tile, Index row, Precision precision)
      : scores(tile.scores + row * tile.stride),
        padded(round_up(tile.keys, std::max(kPieceWords, kLanes) * values_per_word(precision))),
        seen_(tile.seen[row]),
        pieces_(tile.pieces),
        offset_(row * tile.row_step) {}

  /// Returns the highest score, and masks the row in place. `score(at)` gives the scores as floats.
  template <class Score>
  HWY_INLINE float highest(const Score& score) const {
    const Vector masked = all(-std::numeric_limits<float>::infinity());
    Vector even = masked;
    Vector odd = masked;
    Index at = 0;
    for (; at + 2 * kLanes <= seen_; at += 2 * kLanes) {
      even = hn::Max(even, score(at));
      odd = hn::Max(odd, score(at + kLanes));
    }
    for (; at < padded; at += kLanes) {
      const Vector v = hn::IfThenElse(hn::FirstN(Floats(), std::max<Index>(0, seen_ - at)), score(at), masked);
      hn::Store(v, Floats(), scores + at);
      even = hn::Max(even, v);
    }
    return hn::ReduceMax(Floats(), hn::Max(even, odd));
  }

  HWY_INLINE Vector load(Index at) const { return hn::Load(Floats(), scores + at); }

  HWY_INLINE void store_weights(Vector words, std::size_t at) const {
    if constexpr (kLanes > kPieceWords) {
      const hn::Half<Floats> d;
      // The lower half comes second, so that it overwrites an upper half that lies past the last piece.
      hn::Store(hn::UpperHalf(d, words), d, pieces_[at / kPieceWords + 1] + offset_);
      hn::Store(hn::LowerHalf(d, words), d, pieces_[at / kPieceWords] + offset_);
    } else {
      hn::Store(words, Floats(), pieces_[at / kPieceWords] + offset_ + at % kPieceWords);
    }
  }

  float* const scores;
  const Index padded;  ///< The weights of this many keys fill whole vectors and whole chunks.

 private:
  Index seen_;
  float* const* pieces_;
  Index offset_;
};

/// Computes the softmax of a tile. The highest scores of several rows are found first, so that their latencies overlap.
template <class Steps, Precision kPrecision>
HWY_FLATTEN void weigh(const ScoreTile& shared) {
  constexpr Index kCachedScores = 2048;
  const ScoreTile tile = shared;  // The compiler knows that no store changes a copy.
  const Index together = std::max<Index>(1, kCachedScores / tile.keys);
  float highest[kMostTileRows];
  for (Index first = 0; first < tile.rows; first += together) {
    const Index end = std::min(tile.rows, first + together);
    for (Index r = first; r < end; ++r) {
      const ScoreRow row(tile, r, kPrecision);
      highest[r] = row.highest([&](Index at) HWY_ATTR { return Steps::score(tile, row, at); });
    }
    for (Index r = first; r < end; ++r) {
      tile.factors[r] = Steps::weigh_row(tile, ScoreRow(tile, r, kPrecision), all(highest[r]), tile.factors[r]);
    }
  }
}

struct FloatAttention {
  static Words convert_key(const float* x, Index count, float* /*room*/) { return {x, count}; }
  static Words convert_value(const float* x, Index count, float* room) { return convert_key(x, count, room); }
  static const float* join_values(const float* const* rows, Index /*count*/, float* /*room*/) { return rows[0]; }
  static void unscale(const float* sums, float factor, Index count, float* out) {
    multiply_by(sums, factor, count, out);
  }

  HWY_INLINE static Vector score(const ScoreTile& /*tile*/, const ScoreRow& row, Index at) { return row.load(at); }

  HWY_INLINE static float weigh_row(const ScoreTile& /*tile*/, const ScoreRow& row, Vector highest, float scale) {
    Vector total = all(0);
    for (Index at = 0; at < row.padded; at += kLanes) {
      const Vector weights = softmax_numerator(hn::Mul(hn::Sub(row.load(at), highest), all(scale)));
      total = hn::Add(total, weights);
      row.store_weights(weights, at);
    }
    return 1 / hn::ReduceSum(Floats(), total);
  }
};

/// Holds what the 16-bit types share. They work on two vectors of floats at a time, which give one of words.
struct NarrowAttention {
  static constexpr Index kStep = 2 * kLanes;

  /// Computes a softmax's numerators to within 1e-4, which is finer than they are rounded afterwards.
  class Numerators {
   public:
    HWY_INLINE Numerators(Vector highest, float scale)
        : scale_(all(scale * std::numbers::log2e_v<float>)), lowest_(hn::Div(all(-40), scale_)), highest_(highest) {}

    HWY_INLINE Vector operator()(Vector scores) {
      const Vector x = hn::Sub(scores, highest_);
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

  HWY_INLINE static Vector score(const ScoreTile& /*tile*/, const ScoreRow& row, Index at) { return row.load(at); }

  HWY_INLINE static float weigh_row(const ScoreTile& /*tile*/, const ScoreRow& row, Vector highest, float scale) {
    Numerators numerators(highest, scale);
    for (Index at = 0; at < row.padded; at += kStep) {
      const Vector first = numerators(row.load(at));
      row.store_weights(Dot::narrow(first, numerators(row.load(at + kLanes))), at / 2);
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

  HWY_INLINE static Vector score(const ScoreTile& tile, const ScoreRow& row, Index at) {
    const Vector sums = hn::ConvertTo(Floats(), as<std::int32_t>(row.load(at)));
    const Vector scores = hn::Mul(sums, hn::Load(Floats(), tile.key_scales + at));
    hn::Store(scores, Floats(), row.scores + at);
    return scores;
  }

  HWY_INLINE static float weigh_row(const ScoreTile& tile, const ScoreRow& row, Vector highest, float score_scale) {
    Numerators numerators(highest, score_scale);
    // The values' scales move into the weights, because the matmul sums over the values.
    Vector total = all(0);
    Vector heaviest = all(0);
    for (Index at = 0; at < row.padded; at += kLanes) {
      const Vector weights = hn::Mul(numerators(row.load(at)), hn::Load(Floats(), tile.value_scales + at));
      hn::Store(weights, Floats(), row.scores + at);
      total = hn::Add(total, weights);
      heaviest = hn::Max(heaviest, weights);
    }
    // Rounding at most doubles a weight, and adds at most a half to it.
    const float room = std::max(kWeightTotal - static_cast<float>(tile.keys) / 2, kWeightTotal / 2);
    const float scale =
        std::max(hn::ReduceSum(Floats(), total) / room, hn::ReduceMax(Floats(), heaviest) / kLargestInt16);
    const Vector inverse = all(1 / scale);
    for (Index at = 0; at < row.padded; at += kStep) {
      row.store_weights(to_int16(row.load(at), row.load(at + kLanes), inverse), at / 2);
    }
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
  return {kMatmul<Dot>,  Steps::convert_key, Steps::convert_value, Steps::join_values, weigh<Steps, Dot::kPrecision>,
          Steps::unscale};
}

}  // namespace sinew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
