#include "backends/cpu/query_group.h"

#include <cmath>
#include <limits>

namespace sinew::cpu {

QueryGroup::QueryGroup(const AttentionKernels& attention, const PackedHead& head, Index keys, Index stride,
                       float* scratch)
    : attention_(attention),
      matmul_(attention.matmul),
      head_(head),
      keys_(keys),
      stride_(stride),
      packed_(scratch),
      sums_(scratch + most_queries(matmul_) * stride) {}

void QueryGroup::attend(Index ahead) {
  score();
  const PackedRows weights(matmul_, count_, keys_, packed_);
  auto** const pieces = reinterpret_cast<float**>(sums_ + most_queries(matmul_) * stride_);
  for (Index tile = 0; tile < weights.tiles(); ++tile) {
    const Index first = tile * matmul_.tile_rows;
    const Index rows = std::min(matmul_.tile_rows, count_ - first);
    for (Index r = first; r < first + rows; ++r) {
      // A head's rows are too far apart for the hardware to prefetch.
      prefetch(in_[r] + ahead, head_.head_dim());
      prefetch(out_[r], head_.head_dim());
    }
    weights.list_pieces(tile, pieces);
    attention_.weigh({.scores = sums_ + first * stride_,
                      .stride = stride_,
                      .rows = rows,
                      .seen = &seen_[first],
                      .keys = keys_,
                      .factors = &factors_[first],
                      .key_scales = head_.key_scales(),
                      .value_scales = head_.value_scales(),
                      .pieces = pieces,
                      .row_step = matmul_.chunk_stride});
  }
  multiply_values(weights);
}

void QueryGroup::write_scores(Index width) {
  score();
  for (Index r = 0; r < count_; ++r) {
    attention_.unscale(sums_ + r * stride_, factors_[r], seen_[r], out_[r]);
    std::fill(out_[r] + seen_[r], out_[r] + width, -std::numeric_limits<float>::infinity());
  }
}

void QueryGroup::mix() {
  const PackedRows weights(matmul_, count_, keys_, packed_);
  for (Index r = 0; r < count_; ++r) weights.set_row(r, in_[r]);
  multiply_values(weights);
}

void QueryGroup::score() {
  const PackedRows queries(matmul_, count_, head_.head_dim(), packed_);
  const float root = std::sqrt(static_cast<float>(head_.head_dim()));
  for (Index r = 0; r < count_; ++r) {
    const Words words = attention_.convert_key(in_[r], head_.head_dim(), sums_);
    queries.set_row(r, words.data);
    factors_[r] = words.scale / root;
  }
  head_.multiply_keys(queries, keys_, sums_, stride_);
}

void QueryGroup::multiply_values(const PackedRows& weights) {
  head_.multiply_values(weights, sums_, stride_);
  for (Index r = 0; r < count_; ++r) attention_.unscale(sums_ + r * stride_, factors_[r], head_.head_dim(), out_[r]);
}

}  // namespace sinew::cpu
