// Attention, a few queries at a time, so that their scores never leave the cache. The query heads that share
// a K/V head are stacked into one product. Scores and Mix are the two halves of the same step.
#include <array>
#include <cmath>
#include <limits>

#include "backends/cpu/binder.h"

namespace sinew::cpu {
namespace {

using graph::AttentionLayout;
using graph::ValueId;

constexpr Index kTaskRows = 48;

class AttentionStep {
 public:
  /// With no keys, the first input is weights instead of queries. With no values, the result is the scores.
  AttentionStep(Binder& binder, const graph::Node& node, const AttentionLayout& layout, std::span<const ValueId> keys,
                std::span<const ValueId> values)
      : runtime_(binder.runtime()),
        kernels_(runtime_.kernels),
        layout_(layout),
        in_(binder.matrix(node.inputs[0])),
        out_(binder.matrix(node.outputs[0])),
        keys_(binder.matrices(keys)),
        values_(binder.matrices(values)),
        window_(layout.has_windows() ? binder.layout({.rows = layout.window, .batched = !layout.window.is_fixed()})
                                     : *out_.rows),
        head_dim_(segments()[0].cols / layout.kv_heads),
        stacked_(layout.heads / layout.kv_heads),
        most_keys_(key_count(binder.graph(), layout, keys.empty() ? values : keys, binder.graph().limits)),
        key_panels_(ceil_div(most_keys_, kernels_.panel_cols)),
        value_panels_(ceil_div(head_dim_, kernels_.panel_cols)),
        stride_(aligned_floats(std::max(key_panels_, value_panels_) * kernels_.panel_cols) + 16) {
    const ValueId result = node.outputs[0];
    const Index groups = layout.has_windows() ? binder.max_rows(result) / most_keys_ : binder.max_samples(result);
    binder.reserve_scratch(groups * layout.kv_heads * floats_per_head(), 2 * kTaskRows * stride_);
  }

  void operator()() const {
    Index heads = 0;
    for (Index sample = 0; sample < out_.rows->samples(); ++sample) heads += windows_of(sample) * layout_.kv_heads;
    runtime_.for_each_row(heads * key_panels_, 2 * kernels_.panel_cols * head_dim_,
                          [&](Index task) { pack(head_at(task / key_panels_), task % key_panels_); });

    Index most_rows = 0;
    for (Index i = 0; i < heads; i += layout_.kv_heads) most_rows = std::max(most_rows, head_at(i).rows);
    const Index threads = runtime_.pool->threads();
    const Index parts = round_up(ceil_div(most_rows, kTaskRows), ceil_div(threads, heads));
    runtime_.pool->run(heads * parts, [&](Index task, int thread) {
      const Head head = head_at(task / parts);
      const Split tiles{ceil_div(head.rows, kernels_.tile_rows), parts};
      const Index first = tiles.begin(task % parts) * kernels_.tile_rows;
      const Index end = std::min(head.rows, tiles.end(task % parts) * kernels_.tile_rows);
      if (first < end) attend(head, first, end - first, runtime_.thread_scratch(thread));
    });
  }

 private:
  /// One K/V head of one sample, or of one window.
  struct Head {
    RowRef first;
    Index index;
    Index rows;  ///< Of the stacked queries.
    Index keys;
    float* packed_keys;
    float* packed_values;
  };

  const std::vector<Matrix>& segments() const { return keys_.empty() ? values_ : keys_; }
  Index key_panel_floats() const { return round_up(head_dim_, kChunk) * kernels_.panel_cols; }
  /// One row more than the keys need, so that the panels do not all start in the same cache set.
  Index value_panel_floats() const { return (key_panels_ * kernels_.panel_cols + 1) * kernels_.panel_cols; }
  Index floats_per_head() const { return key_panels_ * key_panel_floats() + value_panels_ * value_panel_floats(); }

  Index windows_of(Index sample) const { return out_.rows->count(sample) / window_.count(sample); }

  Head head_at(Index number) const {
    Index sample = 0;
    Index window = number / layout_.kv_heads;
    while (window >= windows_of(sample)) window -= windows_of(sample++);
    float* packed = runtime_.shared_scratch() + number * floats_per_head();
    Head head{.first = {sample, window * window_.count(sample)},
              .index = number % layout_.kv_heads,
              .rows = window_.count(sample) * stacked_,
              .packed_keys = packed,
              .packed_values = packed + key_panels_ * key_panel_floats()};
    for (const Matrix& segment : segments()) head.keys += segment.rows->count(sample) / windows_of(sample);
    return head;
  }

  /// Packs one panel's worth of keys, and their values. Past the last key, both are zero.
  void pack(const Head& head, Index panel) const {
    const Index cols = kernels_.panel_cols;
    if (panel * cols >= head.keys) return;
    for (Index key = panel * cols; key < (panel + 1) * cols; ++key) {
      const Index width = key < head.keys ? head_dim_ : 0;
      const RowRef ref{head.first.sample, head.first.row + std::min(key, head.keys - 1)};
      if (!keys_.empty()) {
        set_panel_column(kernels_, reinterpret_cast<std::byte*>(head.packed_keys + panel * key_panel_floats()),
                         key % cols, round_up(head_dim_, kChunk), joined_row(keys_, ref) + head.index * head_dim_,
                         width * Index{sizeof(float)});
      }
      if (values_.empty()) continue;
      const float* value = joined_row(values_, ref) + head.index * head_dim_;
      for (Index p = 0; p < value_panels_; ++p) {
        float* out = head.packed_values + p * value_panel_floats() + key * cols;
        const Index count = std::clamp<Index>(width - p * cols, 0, cols);
        copy_chunks(value + p * cols, count, out, kChunk);
        std::fill(out + count, out + cols, 0.0F);
      }
    }
  }

  /// The part of `matrix` that belongs to a row of the stacked queries.
  float* slot(const Matrix& matrix, const Head& head, Index row) const {
    const Index query_head = head.index * stacked_ + row % stacked_;
    return matrix[{head.first.sample, head.first.row + row / stacked_}] + query_head * (matrix.cols / layout_.heads);
  }

  void product(const PackedRows& a, const float* packed, Index panel_floats, Index panels, float* sums) const {
    std::array<Panel, 16> list{};
    for (Index first = 0; first < panels; first += std::ssize(list)) {
      const Index count = std::min(std::ssize(list), panels - first);
      for (Index p = 0; p < count; ++p) {
        list[p] = {reinterpret_cast<const std::byte*>(packed + (first + p) * panel_floats), DType::f32};
      }
      multiply(kernels_, a, 0, a.tiles(), std::span(list).first(count), sums + first * kernels_.panel_cols, stride_,
               nullptr);
    }
  }

  void attend(const Head& head, Index first, Index rows, float* scratch) const {
    float* const sums = scratch + kTaskRows * stride_;
    const float scale = 1 / std::sqrt(static_cast<float>(head_dim_));
    if (!keys_.empty()) {
      const PackedRows queries(kernels_, rows, head_dim_, scratch);
      for (Index r = 0; r < rows; ++r) queries.set_row(r, slot(in_, head, first + r));
      product(queries, head.packed_keys, key_panel_floats(), ceil_div(head.keys, kernels_.panel_cols), sums);
    }

    const PackedRows weights(kernels_, rows, head.keys, scratch);
    for (Index r = 0; r < rows; ++r) {
      float* scores = sums + r * stride_;
      const Index seen = layout_.causal ? (first + r) / stacked_ + 1 : head.keys;
      if (values_.empty()) {
        float* out = slot(out_, head, first + r);
        std::transform(scores, scores + seen, out, [scale](float score) { return score * scale; });
        std::fill(out + seen, out + most_keys_, -std::numeric_limits<float>::infinity());
      } else if (keys_.empty()) {
        weights.set_row(r, slot(in_, head, first + r));
      } else {
        kernels_.softmax(scores, scale, seen, scores);
        std::fill(scores + seen, scores + head.keys, 0.0F);
        weights.set_row(r, scores);
      }
    }
    if (values_.empty()) return;

    product(weights, head.packed_values, value_panel_floats(), value_panels_, sums);
    for (Index r = 0; r < rows; ++r) std::copy_n(sums + r * stride_, head_dim_, slot(out_, head, first + r));
  }

  const Runtime& runtime_;
  const Kernels& kernels_;
  AttentionLayout layout_;
  Matrix in_;
  Matrix out_;
  std::vector<Matrix> keys_;
  std::vector<Matrix> values_;
  const RowLayout& window_;  ///< With no windows, all of a sample's queries are one.
  Index head_dim_;
  Index stacked_;
  Index most_keys_;
  Index key_panels_;
  Index value_panels_;
  Index stride_;
};

}  // namespace

Step bind(Binder& binder, const graph::Node& node, const graph::op::Scores& op) {
  return AttentionStep(binder, node, op.layout, std::span(node.inputs).subspan(1), {});
}

Step bind(Binder& binder, const graph::Node& node, const graph::op::Mix& op) {
  return AttentionStep(binder, node, op.layout, {}, std::span(node.inputs).subspan(1));
}

Step bind(Binder& binder, const graph::Node& node, const graph::op::Attention& op) {
  const auto segments = std::span(node.inputs).subspan(1);
  return AttentionStep(binder, node, op.layout, segments.first(segments.size() / 2),
                       segments.last(segments.size() / 2));
}

}  // namespace sinew::cpu
