// Attention is computed a few queries at a time, so that their scores stay in the cache. The query heads that share a
// K/V head are stacked into one matmul. The unfused Scores and Mix nodes each run one half of the same step.
#include "backends/cpu/binder.h"
#include "backends/cpu/query_group.h"
#include "base/error.h"

namespace sinew::cpu {
namespace {

using graph::AttentionLayout;
using graph::ValueId;

/// Each denoising step attends to the same prefix. Such nodes share their packed heads, and each packs only the keys
/// that differ from those of the node before it.
struct Sharing {
  const graph::Node* first = nullptr;  ///< This node names the shared memory. It is null if nothing is shared.
  Index packed_segments = 0;
};

Sharing sharing_of(const graph::Graph& graph, const graph::Node& node) {
  const auto* own = node.as<graph::op::Attention>();
  const Index segments = std::ssize(node.inputs) / 2;
  const auto keys_of = [&](const graph::Node& one) {
    return key_count(graph, std::span(one.inputs).subspan(1, segments), graph.limits);
  };
  std::vector<const graph::Node*> group;
  for (const graph::Node& other : graph.nodes) {
    const auto* op = other.as<graph::op::Attention>();
    if (own != nullptr && op != nullptr && *op == *own && other.inputs.size() == node.inputs.size() &&
        other.inputs[1] == node.inputs[1] && keys_of(other) == keys_of(node) &&
        graph.shape(other.outputs[0]).batched == graph.shape(node.outputs[0]).batched) {
      group.push_back(&other);
    }
  }
  if (group.size() < 2) return {};
  if (group[0] == &node) return {&node};
  const std::vector<ValueId>& before = (*std::prev(std::ranges::find(group, &node)))->inputs;
  const auto is_same = [&](Index input) { return before[input] == node.inputs[input]; };
  Index same = 0;
  while (same < segments && is_same(1 + same) && is_same(1 + segments + same)) ++same;
  return {group[0], same};
}

class AttentionStep {
 public:
  /// If `keys` is empty, the first input holds attention weights instead of queries. If `values` is empty, the result
  /// is the scores.
  AttentionStep(Binder& binder, const graph::Node& node, const AttentionLayout& layout, std::span<const ValueId> keys,
                std::span<const ValueId> values)
      : runtime_(binder.runtime()),
        attention_(runtime_.kernels.attention(precision_of(node))),
        matmul_(attention_.matmul),
        layout_(layout),
        in_(binder.matrix(node.inputs[0])),
        out_(binder.matrix(node.outputs[0])),
        keys_(binder.matrices(keys)),
        values_(binder.matrices(values)),
        head_dim_(segments()[0].cols / layout.kv_heads),
        stacked_(layout.heads / layout.kv_heads),
        most_keys_(key_count(binder.graph(), keys.empty() ? values : keys, binder.graph().limits)),
        packing_(runtime_.kernels, attention_, head_dim_, most_keys_),
        stride_(aligned_floats(packing_.widest_result()) + 16) {
    const Index floats = binder.max_samples(node.outputs[0]) * layout.kv_heads * packing_.floats();
    const Sharing sharing = sharing_of(binder.graph(), node);
    if (sharing.first != nullptr) kept_ = binder.kept_memory(sharing.first->outputs[0], floats);
    packed_segments_ = sharing.packed_segments;
    binder.reserve_scratch(kept_ != nullptr ? 0 : floats, QueryGroup::floats_for(matmul_, stride_));
  }

  void operator()() const {
    const Index heads = out_.rows->samples() * layout_.kv_heads;
    Index most_rows = 0;
    Index panels = 0;
    for (Index i = 0; i < heads; i += layout_.kv_heads) {
      const Head head = head_at(i, 0);
      most_rows = std::max(most_rows, head.rows);
      panels = std::max(panels, head.new_panels.size());
    }
    const Index threads = runtime_.pool->threads();
    const QuerySplit split =
        split_queries(most_rows, heads, matmul_.tile_rows, QueryGroup::most_queries(matmul_), threads);
    if (heads >= 4 * threads) {
      // There are enough heads to give each task a whole one, which then stays in one core's cache after it is packed.
      return runtime_.pool->run(heads, [&](Index number, int thread) {
        const Head head = head_at(number, kept_ != nullptr ? number : thread);
        for (Index panel = 0; panel < panels; ++panel) pack(head, panel, thread);
        for (Index part = 0; part < split.parts; ++part) attend(head, split, part, thread);
      });
    }
    const auto shared_head = [&](Index number) { return head_at(number, number); };
    runtime_.for_each_row(heads * panels, 2 * matmul_.panel_cols * head_dim_,
                          [&](Index task, int thread) { pack(shared_head(task / panels), task % panels, thread); });
    runtime_.pool->run(heads * split.parts, [&](Index task, int thread) {
      attend(shared_head(task / split.parts), split, task % split.parts, thread);
    });
  }

 private:
  /// One K/V head of one sample.
  struct Head {
    PackedHead::Source source;
    PackedHead packed;
    Index rows;        ///< The number of stacked query rows.
    Range new_panels;  ///< These panels of keys are not packed yet.
  };

  const std::vector<Matrix>& segments() const { return keys_.empty() ? values_ : keys_; }

  Head head_at(Index number, Index room) const {
    const Index sample = number / layout_.kv_heads;
    const auto keys_in = [&](Index count) {
      Index keys = 0;
      for (const Matrix& segment : std::span(segments()).first(count)) keys += segment.rows->count(sample);
      return keys;
    };
    const Index keys = keys_in(std::ssize(segments()));
    const Index end = ceil_div(keys, matmul_.panel_cols);
    const bool is_packed = packed_segments_ == std::ssize(segments());
    return {.source = {keys_, values_, sample, number % layout_.kv_heads, keys},
            .packed = packing_.at((kept_ != nullptr ? kept_ : runtime_.shared_scratch()) + room * packing_.floats()),
            .rows = out_.rows->count(sample) * stacked_,
            .new_panels = {is_packed ? end : keys_in(packed_segments_) / matmul_.panel_cols, end}};
  }

  void pack(const Head& head, Index new_panel, int thread) const {
    head.packed.pack(head.source, head.new_panels.begin + new_panel, runtime_.thread_scratch(thread));
  }

  void attend(const Head& head, const QuerySplit& split, Index part, int thread) const {
    const Range units = Split{ceil_div(head.rows, split.unit), split.parts}[part];
    const Range rows{units.begin * split.unit, std::min(head.rows, units.end * split.unit)};
    if (rows.size() <= 0) return;
    ensure(head.source.count > 0, "attention needs at least one key");
    QueryGroup group(attention_, head.packed, head.source.count, stride_, runtime_.thread_scratch(thread));
    const Index in_width = in_.cols / layout_.heads;
    const Index out_width = out_.cols / layout_.heads;
    const Index earlier_keys = head.source.count - head.rows / stacked_;
    RowRef ref{head.source.sample, rows.begin / stacked_};
    for (Index row = rows.begin, member = row % stacked_; row < rows.end; ++row) {
      const Index query_head = head.source.head * stacked_ + member;
      group.add(in_[ref] + query_head * in_width, out_[ref] + query_head * out_width,
                layout_.causal ? earlier_keys + ref.row + 1 : head.source.count);
      if (++member < stacked_) continue;
      member = 0;
      ++ref.row;
    }
    if (keys_.empty()) return group.mix();
    if (values_.empty()) return group.write_scores(most_keys_);
    group.attend(rows.size() / stacked_ * in_.cols);
  }

  const Runtime& runtime_;
  const AttentionKernels& attention_;
  const MatmulKernel& matmul_;
  AttentionLayout layout_;
  Matrix in_;
  Matrix out_;
  std::vector<Matrix> keys_;
  std::vector<Matrix> values_;
  Index head_dim_;
  Index stacked_;
  Index most_keys_;
  PackedHead packing_;
  Index stride_;
  float* kept_ = nullptr;  ///< The packed heads are here if they are shared, and otherwise in the scratch memory.
  Index packed_segments_ = 0;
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
