// Takes a few queries through attention with one packed head. They are few enough that their scores stay in the cache.
#pragma once

#include <array>

#include "backends/cpu/packed_head.h"

namespace sinew::cpu {

class QueryGroup {
 public:
  /// `scratch` must hold `floats_for` floats. A row of `stride` floats must hold the head's widest result.
  QueryGroup(const AttentionKernels& attention, const PackedHead& head, Index keys, Index stride, float* scratch);

  static Index most_queries(const MatmulKernel& matmul) { return round_up(kQueries, matmul.tile_rows); }
  /// It needs rows for the packed operand and for the sums, and one more for a list of pieces.
  static Index floats_for(const MatmulKernel& matmul, Index stride) { return (2 * most_queries(matmul) + 1) * stride; }

  /// Adds a query that sees the first `seen` keys, and the place of its result.
  void add(const float* in, float* out, Index seen) {
    in_[count_] = in;
    out_[count_] = out;
    factors_[count_] = 1;
    seen_[count_++] = seen;
  }

  /// Computes the whole of attention. It prefetches the next group's queries, which lie `ahead` floats further on.
  void attend(Index ahead);
  /// Computes only the scores, as rows of `width` floats in which the unseen keys are masked.
  void write_scores(Index width);
  /// Takes the inputs as attention weights, and computes only their product with the values.
  void mix();

 private:
  static constexpr Index kQueries = 48;
  template <class Value>
  using ByQuery = std::array<Value, round_up(kQueries, kMostTileRows)>;

  void score();
  void multiply_values(const PackedRows& weights);

  const AttentionKernels& attention_;
  const MatmulKernel& matmul_;
  const PackedHead& head_;
  Index keys_;
  Index stride_;
  float* packed_;
  float* sums_;

  Index count_ = 0;
  ByQuery<const float*> in_;
  ByQuery<float*> out_;
  ByQuery<Index> seen_;
  ByQuery<float> factors_;  ///< Each query's factor is first that of its scores, and then that of its result.
};

}  // namespace sinew::cpu
