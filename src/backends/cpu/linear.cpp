// Linear layers: how the work is cut into tasks, and what happens to the sums.
#include <array>

#include "backends/cpu/binder.h"
#include "base/error.h"

namespace sinew::cpu {
namespace {

using graph::Activation;

// A task's sums and one block of its rows fill about an L2 cache. More rows would widen each weight less often.
constexpr Index kTaskRows = 288;
constexpr Index kTaskCols = 256;
constexpr Index kSumsStride = kTaskCols + 16;  // Off a power of two, or a tile's rows would share a cache set.
constexpr Index kTasksPerThread = 4;

/// One weight's share of the columns.
struct Projection {
  const PackedWeight* weight;
  const float* bias;
  Matrix out;
};

class LinearStep {
 public:
  LinearStep(Binder& binder, const graph::Node& node, Activation activation, bool gated)
      : runtime_(binder.runtime()),
        kernels_(runtime_.kernels),
        in_(binder.matrix(node.inputs[0])),
        activation_(activation),
        gated_(gated) {
    for (std::size_t i = 0; 2 * i + 1 < node.inputs.size(); ++i) {
      const graph::ValueId bias = node.inputs[2 * i + 2];
      ensure(bias == graph::kNone || binder.max_rows(bias) == 1, "a bias must be one row for the whole batch");
      projections_.push_back({&binder.packed(node.inputs[2 * i + 1]), binder.matrix(bias).data,
                              binder.matrix(node.outputs[gated ? 0 : i])});
      if (!gated || i == 0) panels_ += std::ssize(projections_[i].weight->panels);
    }
    binder.reserve_scratch(PackedRows::floats_for(kernels_, binder.max_rows(node.inputs[0]), in_.cols),
                           widening_floats(kernels_) + kTaskRows * kSumsStride);
  }

  void operator()() const {
    const PackedRows a(kernels_, in_.rows->total(), in_.cols, runtime_.shared_scratch());
    runtime_.for_each_row(a.tiles(), kernels_.tile_rows * in_.cols, [&](Index tile) {
      for (Index row = tile * kernels_.tile_rows; row < std::min(a.rows(), (tile + 1) * kernels_.tile_rows); ++row) {
        a.set_row(row, in_.data + row * in_.cols);
      }
    });

    const Index threads = runtime_.pool->threads();
    const Split tiles{a.tiles(), ceil_div(a.tiles(), kTaskRows / kernels_.tile_rows)};
    const Index widest = kTaskCols / kernels_.panel_cols / (gated_ ? 2 : 1);
    const Index wanted = std::max(ceil_div(panels_, widest), ceil_div(threads * kTasksPerThread, tiles.parts));
    const Split panels{panels_, std::min(panels_, wanted)};
    // Neighbouring tasks share their weights, which then come from memory once.
    runtime_.pool->run(tiles.parts * panels.parts, [&](Index task, int thread) {
      const Index down = task % tiles.parts;
      const Index across = task / tiles.parts;
      compute(a, {tiles.begin(down), tiles.end(down)}, {panels.begin(across), panels.end(across)}, thread);
    });
  }

 private:
  struct Range {
    Index begin;
    Index end;
  };

  /// Calls `visit(projection, first panel, panels)` for each weight's part of a task, from left to right.
  template <class Visit>
  void for_each_part(Range panels, const Visit& visit) const {
    for (const Projection& projection : projections_) {
      const Index count = std::ssize(projection.weight->panels);
      const Range part{std::max<Index>(panels.begin, 0), std::min(panels.end, count)};
      if (part.begin < part.end) visit(projection, part.begin, part.end - part.begin);
      if (!gated_) panels = {panels.begin - count, panels.end - count};
    }
  }

  void compute(const PackedRows& a, Range tiles, Range panels, int thread) const {
    std::array<Panel, kTaskCols / kChunk> list{};
    Panel* list_end = list.data();
    for_each_part(panels, [&](const Projection& projection, Index first, Index count) {
      list_end = std::copy_n(projection.weight->panels.begin() + first, count, list_end);
    });
    float* widened = runtime_.thread_scratch(thread);
    float* sums = widened + widening_floats(kernels_);
    multiply(kernels_, a, tiles.begin, tiles.end, {list.data(), list_end}, sums, kSumsStride, widened);

    const Index end_row = std::min(a.rows(), tiles.end * kernels_.tile_rows);
    for (Index row = tiles.begin * kernels_.tile_rows; row < end_row; ++row, sums += kSumsStride) {
      finish_row(row, panels, sums);
    }
  }

  void finish_row(Index row, Range panels, float* const row_sums) const {
    float* sums = row_sums;
    for_each_part(panels, [&](const Projection& projection, Index first, Index count) {
      const Index col = first * kernels_.panel_cols;
      const Index width = std::min(count * kernels_.panel_cols, projection.out.cols - col);
      const float* bias = projection.bias != nullptr ? projection.bias + col : nullptr;
      float* out = projection.out.data + row * projection.out.cols + col;
      if (!gated_) {
        kernels_.activate(activation_, sums, bias, width, out);
      } else if (sums == row_sums) {
        kernels_.activate(activation_, sums, bias, width, sums);
      } else {
        if (bias != nullptr) kernels_.scale_shift(sums, nullptr, bias, width, sums);
        kernels_.scale_shift(row_sums, sums, nullptr, width, out);
      }
      sums += count * kernels_.panel_cols;
    });
  }

  const Runtime& runtime_;
  const Kernels& kernels_;
  Matrix in_;
  Activation activation_;
  /// If set, there are two projections, and a task takes the same panels of both.
  bool gated_;
  std::vector<Projection> projections_;
  Index panels_ = 0;
};

}  // namespace

Step bind(Binder& binder, const graph::Node& node, const graph::op::Linear& op) {
  return LinearStep(binder, node, op.activation, false);
}

Step bind(Binder& binder, const graph::Node& node, const graph::op::GatedLinear& op) {
  return LinearStep(binder, node, op.activation, true);
}

}  // namespace sinew::cpu
