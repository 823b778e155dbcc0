// The inner loops, compiled once for each instruction set. Blocking and threads are the callers' job.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "base/tensor.h"
#include "graph/ops.h"

namespace sinew::cpu {

/// Products advance along K in chunks of this many values, so packed depths are multiples of it.
constexpr Index kChunk = 8;

/// Some rows times one panel of columns, over one block of K.
struct PanelProduct {
  const float* a;      ///< [tile][depth / kChunk][tile_rows][kChunk]
  const std::byte* b;  ///< [depth][panel_cols] of f32, or [depth / 2][panel_cols][2] of bf16 or f16.
  DType dtype;
  float* widened;  ///< Room for a 16-bit `b` in float32.
  float* c;
  Index c_stride;
  Index rows;
  Index depth;
  bool accumulate;
  /// What the next product will read, to be fetched from memory while this one computes.
  const std::byte* upcoming;
  Index upcoming_bytes;
};

/// In every kernel a pointer marked `?` may be null, and `out` may be the first input.
struct Kernels {
  std::string_view name;
  Index tile_rows;    ///< The rows, and
  Index panel_cols;   ///< the columns, whose sums fill the registers.
  Index block_depth;  ///< So much of a panel stays in the L1 cache.

  void (*multiply)(const PanelProduct& product);
  /// Does nothing but multiply-adds on registers. Returns their count, two operations each.
  double (*saturate)(Index rounds);

  /// x * scale? + shift?
  void (*scale_shift)(const float* x, const float* scale, const float* shift, Index count, float* out);
  /// activation(x + bias?)
  void (*activate)(graph::Activation activation, const float* x, const float* bias, Index count, float* out);
  /// norm(x) * scale + shift?
  void (*norm)(graph::op::Norm norm, const float* x, const float* scale, const float* shift, Index count, float* out);
  /// softmax(x * scale), for a positive scale
  void (*softmax)(const float* x, float scale, Index count, float* out);
  /// One head.
  void (*rope)(const float* x, const float* cos, const float* sin, Index head_dim, float* out);
};

/// Those that this CPU can run, best first.
const std::vector<Kernels>& supported_kernels();

/// By name, or the best for "". Refuses a name that this CPU cannot run.
const Kernels& select_kernels(std::string_view name);

}  // namespace sinew::cpu
