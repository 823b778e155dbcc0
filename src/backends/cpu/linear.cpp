// Linear layers and convolutions: cutting the matmul into tasks, and applying the bias, activation and gate.
#include <array>

#include "backends/cpu/linear_input.h"
#include "backends/cpu/winograd.h"
#include "base/error.h"

namespace sinew::cpu {
namespace {

constexpr Index kTaskCols = 256;
// With a stride that is a power of two, a tile's rows would share a cache set.
constexpr Index kSumsStride = kTaskCols + 16;
constexpr Index kNarrowestPanel = 8;

/// One of the node's weights, with its bias and its output.
struct Projection {
  const PackedWeight* weight;
  const float* bias;
  Matrix out;
  Index values_per_float;  ///< This is 2 if the output is stored in bf16.

  Index stride() const { return out.cols / values_per_float; }
  float* place(Index row, Index col) const { return out.data + row * stride() + col / values_per_float; }
};

/// Returns the size of one row of the node's input and of its results together.
Index row_bytes_of(const graph::Graph& graph, const graph::Node& node) {
  Index cols = graph.shape(node.inputs[0]).cols;
  for (const graph::ValueId id : node.outputs) cols += graph.shape(id).cols;
  return cols * Index{sizeof(float)};
}

class LinearStep {
 public:
  LinearStep(Binder& binder, const graph::Node& node, graph::Activation activation)
      : runtime_(binder.runtime()),
        arithmetic_(arithmetic_of(runtime_.kernels, binder.graph(), node)),
        matmul_(runtime_.kernels.matmul(arithmetic_.precision)),
        activation_(activation),
        gated_(node.as<graph::op::GatedLinear>() != nullptr),
        residual_(node.as<graph::op::Convolution>() != nullptr ? binder.matrix(node.inputs[4]).data : nullptr),
        weight_bytes_(count_weight_bytes(binder.graph(), node)),
        row_bytes_(row_bytes_of(binder.graph(), node)),
        input_(binder, node, arithmetic_, bind_projections(binder, node),
               widening_floats(matmul_) + (kTaskRows + matmul_.tile_rows) * kSumsStride) {}

  void operator()() const {
    input_.prepare();
    const Index threads = runtime_.pool->threads();
    const bool has_small_weights = threads * weight_bytes_ < projections_[0].out.rows->total() * row_bytes_;
    const MatmulSplit split =
        split_matmul(input_.tiles(), panels_, input_.most_task_tiles(),
                     kTaskCols / matmul_.panel_cols / (gated_ ? 2 : 1), threads, has_small_weights);
    runtime_.pool->run(split.tasks(), [&](Index task, int thread) {
      // A thread's next task is usually the next in order.
      const Panel* const following = task + 1 < split.tasks() ? panel_at(split.panels_of(task + 1).begin) : nullptr;
      compute(input_.for_task(split.tiles_of(task), thread), split.panels_of(task), following, thread);
    });
  }

 private:
  /// Returns the factors for the input's channels, which only int8 has.
  const float* bind_projections(Binder& binder, const graph::Node& node) {
    const Index channels = binder.graph().shape(node.inputs[0]).cols;
    const std::vector<graph::ValueId> weights = node.weights();
    // In int8, sibling weights are packed together, because they share the input's channel scales.
    const PackedWeights* together = is_int8() ? &binder.packed(weights, Precision::int8, channels) : nullptr;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      const graph::ValueId bias = node.inputs[2 * i + 2];
      ensure(bias == graph::kNone || binder.max_rows(bias) == 1, "a bias must be one row for the whole batch");
      const PackedWeight& weight = together != nullptr
                                       ? together->weights[i]
                                       : binder.packed({weights[i]}, arithmetic_.precision, channels).weights[0];
      const graph::ValueId out = node.outputs[gated_ ? 0 : i];
      projections_.push_back(
          {&weight, binder.matrix(bias).data, binder.matrix(out), binder.handover(out).is_narrow ? 2 : 1});
      if (!gated_ || i == 0) panels_ += std::ssize(weight.panels);
    }
    return together != nullptr ? together->factors : nullptr;
  }

  bool is_int8() const { return arithmetic_.precision == Precision::int8; }

  /// Calls `visit(projection, its panels, their first column in the task's sums)` for each weight's part of a task.
  template <class Visit>
  void for_each_part(Range panels, const Visit& visit) const {
    Index at = 0;
    for (const Projection& projection : projections_) {
      const Index count = std::ssize(projection.weight->panels);
      const Range part{std::max<Index>(panels.begin, 0), std::min(panels.end, count)};
      if (part.begin < part.end) visit(projection, part, std::exchange(at, at + part.size() * matmul_.panel_cols));
      if (!gated_) panels = {panels.begin - count, panels.end - count};
    }
  }

  /// Returns the panel with which a task starts if its range starts at `index`.
  const Panel* panel_at(Index index) const {
    const Panel* first = nullptr;
    for_each_part({index, index + 1}, [&](const Projection& projection, Range part, Index at) {
      if (at == 0) first = &projection.weight->panels[part.begin];
    });
    return first;
  }

  void compute(const TaskInput& input, Range panels, const Panel* following, int thread) const {
    if (input.rows.size() <= 0) return;
    std::array<Panel, kTaskCols / kNarrowestPanel> list{};
    Panel* list_end = list.data();
    for_each_part(panels, [&](const Projection& projection, Range part, Index /*at*/) {
      for (Index p = part.begin; p < part.end; ++p, ++list_end) {
        *list_end = projection.weight->panels[p];
        list_end->result = projection.place(input.rows.begin, p * matmul_.panel_cols);
        list_end->result_stride = projection.stride();
      }
    });
    float* const widened = runtime_.thread_scratch(thread);
    float* const sums = widened + widening_floats(matmul_);
    float* const common_sums = sums + kTaskRows * kSumsStride;
    const RowLayout& layout = *projections_[0].out.rows;
    multiply(input.packed, input.tiles, {list.data(), list_end}, sums, kSumsStride, widened, following);

    for (Range rows{input.rows.begin, 0}; rows.begin < input.rows.end; rows.begin = rows.end) {
      const Index sample = layout.locate(rows.begin).sample;
      rows.end = std::min(input.rows.end, layout.start(sample) + layout.count(sample));
      if (is_int8()) {
        const CommonComponent common = input_.common_component(sample);
        const std::optional<Index> row = input_.common_row(sample);
        const bool is_summed = row && *row < input.tiles.end * matmul_.tile_rows;
        if (!is_summed) common.multiply({list.data(), list_end}, common_sums, kSumsStride);
        const float* const integers = is_summed ? sums + (*row - input.rows.begin) * kSumsStride : common_sums;
        for_each_part(panels, [&](const Projection& projection, Range part, Index at) {
          common.add_remainders(std::span(projection.weight->remainders).subspan(part.begin, part.size()),
                                integers + at, common_sums + at);
        });
      }
      const Index skipped = rows.begin - input.rows.begin;
      finish(rows, panels, sums + skipped * kSumsStride, is_int8() ? input.scales + skipped : nullptr, common_sums);
    }
  }

  /// Writes the results of some rows of one sample.
  void finish(Range rows, Range panels, const float* sums, const RowScales* scales, const float* common_sums) const {
    FinishArgs args{.activation = activation_,
                    .stride = kSumsStride,
                    .rows = rows.size(),
                    .row_scales = scales,
                    .zero_point = matmul_.operands.zero_point};
    for_each_part(panels, [&](const Projection& projection, Range part, Index at) {
      const Index col = part.begin * matmul_.panel_cols;
      (gated_ && at > 0 ? args.factor : args.activated) =
          ColumnSums{.sums = sums + at,
                     .bias = projection.bias != nullptr ? projection.bias + col : nullptr,
                     .scales = is_int8() ? projection.weight->scales + col : nullptr,
                     .common = common_sums + at};
      if (gated_ && at == 0) return;
      args.cols = std::min(part.size() * matmul_.panel_cols, projection.out.cols - col);
      args.out = projection.place(rows.begin, col);
      args.out_stride = projection.stride();
      args.residual = residual_ != nullptr ? residual_ + (args.out - projection.out.data) : nullptr;
      args.is_narrow = projection.values_per_float == 2;
      runtime_.kernels.finish(args);
    });
  }

  const Runtime& runtime_;
  Arithmetic arithmetic_;
  const MatmulKernel& matmul_;
  graph::Activation activation_;
  /// A gated linear has two projections, and each task takes the same panels of both.
  bool gated_;
  const float* residual_;  ///< Only a convolution may have one. It has the layout of the result.
  Index weight_bytes_;
  Index row_bytes_;
  std::vector<Projection> projections_;
  Index panels_ = 0;
  LinearInput input_;  ///< This comes last, because it needs the factors of the packed weights.
};

}  // namespace

Step bind(Binder& binder, const graph::Node& node, const graph::op::Linear& op) {
  return LinearStep(binder, node, op.activation);
}

Step bind(Binder& binder, const graph::Node& node, const graph::op::GatedLinear& op) {
  return LinearStep(binder, node, op.activation);
}

Step bind(Binder& binder, const graph::Node& node, const graph::op::Convolution& op) {
  if (const auto precision = winograd_precision(binder.runtime().kernels, binder.graph(), node)) {
    return bind_winograd(binder, node, *precision);
  }
  return LinearStep(binder, node, op.activation);
}

}  // namespace sinew::cpu
