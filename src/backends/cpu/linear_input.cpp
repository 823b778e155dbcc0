#include "backends/cpu/linear_input.h"

#include <cmath>

namespace sinew::cpu {
namespace {

// A convolution's task packs its own windows, because all windows together are nine times as large as the feature map.
// It takes as many as stay in an L2 cache, but enough to use each weight many times.
constexpr Index kTaskWindowFloats = Index{48} * 1024;
constexpr Index kFewestTaskWindows = 96;
/// While a window is converted, the pixels for the window this far ahead are fetched.
constexpr Index kWindowLookahead = 6;

}  // namespace

Arithmetic arithmetic_of(const Kernels& kernels, const graph::Graph& graph, const graph::Node& node) {
  const Precision precision = precision_of(node);
  const auto* convolution = node.as<graph::op::Convolution>();
  if (precision == Precision::int8 && convolution != nullptr && convolution->window.side > 1 &&
      graph.shape(node.inputs[0]).cols % kInt8Run != 0) {
    // Its pixels are too narrow to be rotated alone, and rotating every window would cost more than int8 saves.
    return {kernels.bf16.precision};
  }
  if (!kernels.splits_f32 || node.weights_precision() != Precision::f32) return {precision};
  for (const graph::ValueId id : node.weights()) {
    if (graph.values[id].constant.dtype() != DType::bf16) return {precision};
  }
  return {Precision::bf16, kBf16Terms};
}

LinearInput::LinearInput(Binder& binder, const graph::Node& node, Arithmetic arithmetic, const float* factors,
                         Index working_floats)
    : runtime_(binder.runtime()),
      kernels_(runtime_.kernels),
      matmul_(kernels_.matmul(arithmetic.precision)),
      precision_(arithmetic.precision),
      terms_(arithmetic.terms),
      in_(binder.matrix(node.inputs[0])),
      source_(binder.input_rows(node)),
      rows_(binder.layout(binder.graph().shape(node.outputs[0]))),
      depth_(binder.graph().shape(node.inputs[1]).cols),
      factors_(factors) {
  const Index samples = binder.max_samples(node.outputs[0]);
  const Index common = aligned_floats(samples * CommonComponent::floats_for(kernels_, depth_));
  const auto place_rows = [&](Index at, Index rows) {
    packed_at_ = aligned_floats(at);
    scales_at_ = packed_at_ + aligned_floats(terms_ * PackedRows::floats_for(matmul_, rows, depth_));
    return scales_at_ + rows * Index{sizeof(RowScales) / sizeof(float)};
  };
  const auto* convolution = node.as<graph::op::Convolution>();
  working_floats = std::max(working_floats, 2 * round_up(depth_, kInt8Run));
  if (convolution == nullptr) {
    binder.reserve_scratch(place_rows(common, binder.max_rows(node.outputs[0]) + samples), working_floats);
    return;
  }

  window_ = convolution->window;
  image_size_ = binder.matrix(node.inputs[3]);
  task_rows_ = std::clamp(kTaskWindowFloats * matmul_.values_per_word() / depth_, kFewestTaskWindows, kTaskRows);
  if (is_int8()) {
    pixel_floats_ = window_->side > 1 ? in_.cols : 0;
  } else if (terms_ == 1 && window_->side > 1 && in_.cols % (matmul_.chunk_words * matmul_.values_per_word()) == 0) {
    pixel_floats_ = in_.cols / matmul_.values_per_word();
  }
  const Index pixels = precision_ != Precision::f32 ? binder.max_rows(node.inputs[0]) + samples : 0;
  pixel_scales_at_ = common;
  pixels_at_ = pixel_scales_at_ + aligned_floats(pixels);
  binder.reserve_scratch(pixels_at_ + pixels * pixel_floats_, place_rows(working_floats, task_rows_));
}

CommonComponent LinearInput::common_component(Index sample) const {
  return {kernels_, depth_, factors_,
          runtime_.shared_scratch() + sample * CommonComponent::floats_for(kernels_, depth_)};
}

std::optional<Index> LinearInput::common_row(Index sample) const {
  // When one task can take all rows, this saves reading the weights a second time.
  const bool is_appended = is_int8() && !window_ && rows_.total() + rows_.samples() <= kTaskRows;
  return is_appended ? std::optional(rows_.total() + sample) : std::nullopt;
}

Index LinearInput::packed_rows() const { return common_row(rows_.samples()).value_or(rows_.total()); }

float* LinearInput::pixel_words(Index pixel) const {
  return (precision_ == Precision::f32 ? in_.data : runtime_.shared_scratch() + pixels_at_) + pixel * pixel_floats_;
}

float& LinearInput::pixel_scale(Index pixel) const { return runtime_.shared_scratch()[pixel_scales_at_ + pixel]; }

void LinearInput::prepare() const {
  runtime_.pool->run(is_int8() ? rows_.samples() : 0,
                     [&](Index sample, int /*thread*/) { find_common_component(sample); });
  if (window_) return convert_pixels();
  const PackedRows packed = packed_in(runtime_.shared_scratch(), packed_rows());
  RowScales* const scales = scales_in(runtime_.shared_scratch());
  runtime_.for_each_row(packed.rows(), depth_, [&](Index row, int thread) {
    if (row >= rows_.total()) return packed.set_row(row, common_component(row - rows_.total()).words());
    const RowRef ref = rows_.locate(row);
    float* const room = runtime_.thread_scratch(thread);
    scales[row] = pack_row(packed, row, ref.sample, source_(ref, room), room);
  });
}

void LinearInput::find_common_component(Index sample) const {
  const CommonComponent common = common_component(sample);
  const Index count = window_ ? Windows(*window_, in_, image_size_, sample).pixels() : rows_.count(sample);
  if (pixel_floats_ == 0) {
    const auto row_at = [&](Index row, float* room) { return source_({sample, row}, room); };
    return common.find(std::cref(row_at), count);
  }
  common.find_mean(in_[{sample, 0}], count, in_.cols);
  const Index outside = in_.rows->total() + sample;
  pixel_scale(outside) = common.centre_pixel(nullptr, in_.cols, pixel_words(outside));
}

void LinearInput::to_bf16(const float* x, Index count, float* out) const {
  // Round even when the float32 kernel runs, so that bf16 has the same accuracy on every CPU.
  (matmul_.precision == Precision::bf16 ? kernels_.narrow_to_bf16 : kernels_.round_to_bf16)(x, count, out);
}

/// `room` holds two rows, and may start at `x`.
RowScales LinearInput::pack_row(const PackedRows& packed, Index row, Index sample, const float* x, float* room) const {
  RowScales scales{};
  if (terms_ > 1) {
    for (Index term = 0; term < terms_; ++term) {
      kernels_.take_bf16_term(term == 0 ? x : room, depth_, room + depth_, room);
      packed.moved_by(term * packed.term_floats()).set_row(row, room + depth_);
    }
    return scales;
  }
  if (is_int8()) {
    scales = common_component(sample).to_int8(x, room);
  } else if (precision_ != Precision::f32) {
    to_bf16(x, depth_, room);
  }
  packed.set_row(row, precision_ == Precision::f32 ? x : room);
  return scales;
}

void LinearInput::convert_pixels() const {
  if (pixel_floats_ == 0 || precision_ == Precision::f32) return;
  runtime_.for_each_row(in_.rows->total(), in_.cols, [&](Index pixel, int /*thread*/) {
    const float* const x = in_.data + pixel * in_.cols;
    prefetch(x + kWindowLookahead * in_.cols, in_.cols);
    prefetch(pixel_words(pixel + kWindowLookahead), pixel_floats_);
    if (!is_int8()) return to_bf16(x, in_.cols, pixel_words(pixel));
    pixel_scale(pixel) = common_component(in_.rows->locate(pixel).sample).centre_pixel(x, in_.cols, pixel_words(pixel));
  });
}

void LinearInput::copy_window(const PackedRows& packed, Index row, const Windows& windows, Windows::Centre centre,
                              const float* zeros) const {
  PackedRows::RowWriter writer(packed, row);
  windows.for_each_run(centre, [&](Index first, Index count) {
    writer.append(first != Windows::kOutside ? pixel_words(first) : zeros, count * pixel_floats_);
  });
}

Quantized LinearInput::quantize_window(const Windows& windows, Windows::Centre centre, Index sample, float* out) const {
  const Index outside = in_.rows->total() + sample;
  float scale = 0;
  float sum = 0;  // The maximum may drop a NaN, which the sum keeps.
  windows.for_each_run(centre, [&](Index first, Index count) {
    for (Index i = 0; i < count; ++i) {
      const float own = pixel_scale(first != Windows::kOutside ? first + i : outside);
      scale = std::max(scale, own);
      sum += own;
    }
  });
  Quantized own{std::isnan(sum) ? sum : scale, 0};
  const auto append = [&](Index first, Index count) {
    own.total +=
        kernels_.quantize(pixel_words(first), count * in_.cols, own.scale, matmul_.operands.rows.offset, out, nullptr);
    out += count * in_.cols / values_per_word(Precision::int8);
  };
  windows.for_each_run(centre, [&](Index first, Index count) {
    if (first != Windows::kOutside) return append(first, count);
    for (Index i = 0; i < count; ++i) append(outside, 1);
  });
  return own;
}

TaskInput LinearInput::for_task(Range tiles, int thread) const {
  const Range rows{tiles.begin * matmul_.tile_rows, std::min(rows_.total(), tiles.end * matmul_.tile_rows)};
  if (!window_) {
    float* const scratch = runtime_.shared_scratch();
    return {packed_in(scratch, packed_rows()), tiles, rows, scales_in(scratch) + rows.begin};
  }
  float* const room = runtime_.thread_scratch(thread);
  const PackedRows packed = packed_in(room, rows.end - rows.begin);
  RowScales* const scales = scales_in(room);
  std::fill_n(room, window_->side * pixel_floats_, 0.0F);
  for (Index row = rows.begin; row < rows.end;) {
    const Index sample = rows_.locate(row).sample;
    const Windows windows(*window_, in_, image_size_, sample);
    const float mean_scale = is_int8() ? common_component(sample).mean_scale() : 0;
    const Index end = std::min(rows.end, rows_.start(sample) + rows_.count(sample));
    for (auto centre = windows.centre_of(row - rows_.start(sample)); row < end; ++row, centre = windows.after(centre)) {
      const Index own = row - rows.begin;
      prefetch(pixel_words(windows.upcoming_pixel(centre, kWindowLookahead)), window_->stride * pixel_floats_);
      if (pixel_floats_ == 0) {
        windows.copy(centre, room);
        scales[own] = pack_row(packed, own, sample, room, room);
      } else if (is_int8()) {
        scales[own] = {quantize_window(windows, centre, sample, room), mean_scale};
        packed.set_row(own, room);
      } else {
        copy_window(packed, own, windows, centre, room);
      }
    }
  }
  return {packed, {0, packed.tiles()}, rows, scales};
}

}  // namespace sinew::cpu
