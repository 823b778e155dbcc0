// The inner loops, compiled once for each instruction set. Blocking and threads are the callers' job.
//
// Products count in 32-bit words along K. A word is one float32, two bfloat16 or four int8, which is what one lane of
// a dot-product instruction takes. So every precision has the same layouts, and words and sums travel as floats.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/tensor.h"
#include "graph/ops.h"

namespace sinew::cpu {

using graph::Precision;

/// Some rows times one panel of columns, over one block of K.
struct PanelProduct {
  const float* a;      ///< [tile][chunks][tile_rows][chunk_stride]
  const std::byte* b;  ///< [word][panel_cols]
  /// f32 for words that are ready. The float32 product also takes bf16 or f16, as [word / 2][panel_cols][2].
  DType dtype;
  float* widened;  ///< Room for a 16-bit `b` in float32.
  float* c;        ///< Has room for whole tiles.
  Index c_stride;
  Index rows;
  Index chunks;
  bool accumulate;
  /// What the next product will read, to be fetched from memory while this one computes.
  const std::byte* upcoming;
  Index upcoming_bytes;
};

/// Rows of int8 are padded to a multiple of this many values.
constexpr Index kInt8Run = 64;
constexpr Index kRemaindersPerWord = 16;

/// The integers that an int8 product can take for one operand. None is beyond 127, and a limit of 0 is none.
struct Int8Range {
  /// Of the sum of two values that share half a word.
  float pair_sum = 0;
  /// Of the Euclidean norm of a chain: the low halves of eight words, or their high halves.
  float chain_norm = 0;
  /// Added to each, for an instruction that takes the operand unsigned.
  int offset = 0;
};

struct Int8Operands {
  Int8Range rows;
  Int8Range weights;
  /// What the sums hold too much, for each unit of the row's total.
  int excess = 0;
};

/// One way to multiply.
struct Product {
  Precision precision;  ///< Of its words.
  bool beats_f32;       ///< Whether the CPU has instructions for it.
  Index tile_rows;      ///< The rows, and
  Index panel_cols;     ///< the columns, whose sums fill the registers.
  Index chunk_words;    ///< It advances along K by so many at a time.
  Index chunk_stride;   ///< The room of a row's chunk.
  Index block_chunks;   ///< So much of a panel stays in the L1 cache.
  Int8Operands operands;

  /// Copies `words` of a row to chunks that start `step` apart, and pads the last with zeros.
  void (*spread)(const float* row, Index words, float* out, Index step);
  void (*multiply)(const PanelProduct& product);
  /// Does nothing but its arithmetic on registers. Returns the count, two operations for each multiply-add.
  double (*saturate)(Index rounds);

  Index values_per_word() const { return Index{1} << static_cast<int>(precision); }
  Index chunks_for(Index depth) const {
    return ceil_div(precision == Precision::int8 ? round_up(depth, kInt8Run) : depth, chunk_words * values_per_word());
  }
};

struct Quantized {
  float scale;         ///< Not finite if a value was not.
  std::int32_t total;  ///< Of the integers, without the offset.
};

/// In every kernel a pointer marked `?` may be null, and `out` may be the first input.
struct Kernels {
  std::string_view name;
  Product f32;
  Product bf16;  ///< The float32 product, where the CPU has no other.
  Product int8;

  /// x * scale? + shift?
  void (*scale_shift)(const float* x, const float* scale, const float* shift, Index count, float* out);
  /// activation(x + bias?)
  void (*activate)(graph::Activation activation, const float* x, const float* bias, Index count, float* out);
  /// norm(x) * scale + shift?
  void (*norm)(graph::op::Norm norm, const float* x, const float* scale, const float* shift, Index count, float* out);
  /// A softmax's numerators, exp((x - max(x)) * scale), for a positive scale. Returns their sum.
  float (*exponentiate)(const float* x, float scale, Index count, float* out);
  void (*multiply_by)(const float* x, float factor, Index count, float* out);
  /// `panel_cols` rows? of `width` floats become the columns of a float32 panel, padded to whole chunks.
  void (*rows_to_columns)(const float* const* rows, Index width, float* panel);
  /// `width` floats become a row of panels that start `step` apart. Null gives zeros.
  void (*row_to_panels)(const float* row, Index width, float* out, Index step);
  /// One head.
  void (*rope)(const float* x, const float* cos, const float* sin, Index head_dim, float* out);

  /// The nearest bfloat16 values: as floats, and as 16 bits each.
  void (*round_to_bf16)(const float* x, Index count, float* out);
  void (*narrow_to_bf16)(const float* x, Index count, float* out);
  float (*dot)(const float* x, const float* y, Index count);
  /// sums += x * y? * factor
  void (*add_scaled)(const float* x, const float* y, float factor, Index count, float* sums);
  /// The orthogonal Hadamard transform of x * signs, in place. The count is a power of two, from kInt8Run on.
  void (*rotate)(float* x, const float* signs, Index count);
  /// To bytes in place, at the finest scale that `range` allows. The count is whole runs. `remainders?` gets two bits
  /// for each value: which quarter of its step it lay in.
  Quantized (*quantize)(const Int8Range& range, float* x, Index count, std::uint32_t* remainders);
  /// A row of int8 times a panel of remainders, [word][panel_cols], in the units of the product's sums.
  void (*multiply_remainders)(const float* row, std::int32_t row_total, const std::byte* panel, Index count,
                              float* out);
  /// ((the integers in `sums` - excess) * row_scale + extra * extra_scale) * scales, in place.
  void (*dequantize)(float* sums, std::int32_t excess, float row_scale, const float* extra, float extra_scale,
                     const float* scales, Index count);

  const Product& product(Precision precision) const {
    return precision == Precision::f32 ? f32 : (precision == Precision::bf16 ? bf16 : int8);
  }
};

/// Those that this CPU can run, best first.
const std::vector<Kernels>& supported_kernels();

/// By name, or the best for "". Refuses a name that this CPU cannot run.
const Kernels& select_kernels(std::string_view name);

}  // namespace sinew::cpu
