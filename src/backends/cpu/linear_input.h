// Converts the input of a linear layer or a convolution to its matmul's precision, and packs it.
#pragma once

#include <optional>

#include "backends/cpu/binder.h"
#include "backends/cpu/int8.h"
#include "backends/cpu/windows.h"

namespace sinew::cpu {

/// With this many rows, a task's sums and one block of its input about fill an L2 cache. They are as many as fit,
/// because each task converts its 16-bit weights to float32 again.
constexpr Index kTaskRows = 288;

/// How a layer's matmul is computed: the precision of its operands, and the number of terms that make up its input.
struct Arithmetic {
  Precision precision;
  Index terms = 1;
};

/// A node may be computed more accurately than it asks for, if that is faster.
/// A float32 layer whose weights are stored in bf16 may split its input into bf16 terms, which loses nothing.
Arithmetic arithmetic_of(const Kernels& kernels, const graph::Graph& graph, const graph::Node& node);

/// The part of the input that one task multiplies.
struct TaskInput {
  PackedRows packed;
  Range tiles;              ///< These are tiles of `packed`.
  Range rows;               ///< These are the rows of the result that the tiles give.
  const RowScales* scales;  ///< In int8, each of those rows has its scales.
};

class LinearInput {
 public:
  /// A task may use the first `working_floats` of its thread's scratch memory, once it has its input.
  LinearInput(Binder& binder, const graph::Node& node, Arithmetic arithmetic, const float* factors,
              Index working_floats);

  /// Does the work that all tasks share, on all threads.
  void prepare() const;
  Index tiles() const { return ceil_div(packed_rows(), matmul_.tile_rows); }
  Index most_task_tiles() const { return task_rows_ / matmul_.tile_rows; }
  TaskInput for_task(Range tiles, int thread) const;

  CommonComponent common_component(Index sample) const;
  /// Returns the row of the packed input that holds a sample's common component, if there is one.
  std::optional<Index> common_row(Index sample) const;

 private:
  bool is_int8() const { return precision_ == Precision::int8; }
  Index packed_rows() const;
  PackedRows packed_in(float* scratch, Index rows) const {
    return {matmul_, rows, depth_, scratch + packed_at_, terms_};
  }
  RowScales* scales_in(float* scratch) const { return reinterpret_cast<RowScales*>(scratch + scales_at_); }
  /// After the map's own pixels, each sample has one that stands for all those outside it.
  float* pixel_words(Index pixel) const;
  float& pixel_scale(Index pixel) const;

  void find_common_component(Index sample) const;
  void to_bf16(const float* x, Index count, float* out) const;
  RowScales pack_row(const PackedRows& packed, Index row, Index sample, const float* x, float* room) const;
  void convert_pixels() const;
  void copy_window(const PackedRows& packed, Index row, const Windows& windows, Windows::Centre centre,
                   const float* zeros) const;
  Quantized quantize_window(const Windows& windows, Windows::Centre centre, Index sample, float* out) const;

  const Runtime& runtime_;
  const Kernels& kernels_;
  const MatmulKernel& matmul_;
  Precision precision_;
  Index terms_;
  Matrix in_;
  RowSource source_;
  const RowLayout& rows_;  ///< These are the rows of the result.
  Index depth_;
  const float* factors_;
  Index task_rows_ = kTaskRows;

  std::optional<graph::Sliding> window_;  ///< Only a convolution has a window and an image size.
  Matrix image_size_;
  /// If this is not 0, each pixel is converted once, to this many floats, and windows are put together from those.
  Index pixel_floats_ = 0;

  // The shared scratch memory starts with each sample's common component. The packed input and its scales follow there
  // for a linear layer, and are in each thread's scratch memory for a convolution.
  Index packed_at_ = 0;
  Index scales_at_ = 0;
  Index pixels_at_ = 0;
  Index pixel_scales_at_ = 0;
};

}  // namespace sinew::cpu
