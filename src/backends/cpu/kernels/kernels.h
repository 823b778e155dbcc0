// The inner loops, compiled once for each instruction set. Blocking and threads are the callers' job.
//
// Matmuls count in 32-bit words along K. A word is one float32, two 16-bit values or four int8, which is what one lane
// of a dot-product instruction takes. So every precision has the same layouts, and words and sums are passed as floats.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/tensor.h"
#include "graph/ops.h"

namespace sinew::cpu {

using graph::Precision;

/// Returns how many values of this precision fit in one 32-bit word.
constexpr Index values_per_word(Precision precision) {
  if (precision == Precision::f32) return 1;
  return precision == Precision::int8 ? 4 : 2;
}

constexpr bool is_integer(Precision precision) { return precision == Precision::int8 || precision == Precision::int16; }

/// The arguments for multiplying some rows by one panel of columns, over one block of K.
struct PanelArgs {
  const float* a;      ///< The layout is [tile][chunks][tile_rows][chunk_stride].
  const std::byte* b;  ///< The layout is [word][panel_cols].
  /// The type of `b` is f32 if its words need no conversion. The float32 kernel also takes bf16 or f16, laid out as
  /// [word / 2][panel_cols][2].
  DType dtype;
  float* widened;  ///< Scratch memory for converting a 16-bit `b` to float32.
  float* c;        ///< The result, which must have room for whole tiles.
  Index c_stride;
  Index rows;
  Index chunks;
  bool accumulate;
  /// The weights that the next call will read, which this call prefetches.
  const std::byte* upcoming;
  Index upcoming_bytes;
  /// If the finished sums are written to memory next, this is where their rows start. Spare prefetches go there.
  const float* result;
  Index result_stride;
};

/// Rows of int8 are padded to a multiple of this many values.
constexpr Index kInt8Run = 64;
constexpr Index kRemaindersPerWord = 16;

/// The limits on one operand of an int8 matmul. No value exceeds 127 in magnitude. A limit of 0 means no limit.
struct Int8Range {
  /// The limit on the sum of two values that share half a word.
  float pair_sum = 0;
  /// The limit on the L2 norm of a chain, which is the low halves, or the high halves, of eight consecutive words.
  float chain_norm = 0;
  /// The zero point, which is added to each value if the instruction takes this operand unsigned.
  int offset = 0;
};

struct Int8Operands {
  Int8Range rows;
  Int8Range weights;
  /// The weights' zero point, if the kernel leaves it in the sums. The caller subtracts it, times the row's total.
  int zero_point = 0;
};

/// A matmul micro-kernel for one precision and instruction set, with its blocking sizes.
struct MatmulKernel {
  Precision precision;  ///< The precision of the packed operands.
  bool beats_f32;       ///< Whether the CPU has native instructions for this precision.
  Index tile_rows;      ///< A tile of tile_rows x panel_cols sums fills the registers.
  Index panel_cols;
  Index chunk_words;   ///< The kernel advances along K by this many words at a time.
  Index chunk_stride;  ///< The number of words that one row's chunk occupies.
  Index block_chunks;  ///< This many chunks of a panel fit in the L1 cache.
  Int8Operands operands;

  /// Copies `words` of a row to chunks that start `step` apart, and pads the last with zeros. Returns the place after
  /// the last whole chunk.
  float* (*spread)(const float* row, Index words, float* out, Index step);
  void (*multiply)(const PanelArgs& args);
  /// If a kernel's registers must be configured, it has these, and `multiply` needs a ConfiguredRegisters.
  void (*configure)();
  void (*release)();

  Index values_per_word() const { return cpu::values_per_word(precision); }
  /// Whether the sums are widened after each chunk, as x86 without VNNI must do for int8.
  bool has_narrow_sums() const { return chunk_stride > chunk_words; }
  Index chunks_for(Index depth) const {
    return ceil_div(precision == Precision::int8 ? round_up(depth, kInt8Run) : depth, chunk_words * values_per_word());
  }
};

/// Keeps a kernel's registers configured across many of its calls. It releases them afterwards, since another library
/// on the same thread may configure them differently.
class ConfiguredRegisters {
 public:
  explicit ConfiguredRegisters(const MatmulKernel& matmul) : release_(matmul.release) {
    if (matmul.configure != nullptr) matmul.configure();
  }
  ConfiguredRegisters(const ConfiguredRegisters&) = delete;
  ConfiguredRegisters& operator=(const ConfiguredRegisters&) = delete;
  ~ConfiguredRegisters() {
    if (release_ != nullptr) release_();
  }

 private:
  void (*release_)();
};

/// A row as a matmul takes it. Its values, times `scale`, are those of the original.
struct Words {
  const float* data;
  Index count;
  float scale = 1;
};

/// A piece is a run of this many words of a packed row. Every kernel's chunk is a whole number of pieces.
constexpr Index kPieceWords = 8;
constexpr Index kMostTileRows = 32;

/// The scores of one tile of queries, as the matmul left them.
struct ScoreTile {
  float* scores;
  Index stride;
  Index rows;
  const Index* seen;  ///< Each query sees this many of the keys.
  Index keys;         ///< There is at least one.
  float* factors;     ///< Each row's factor is first that of its scores, and afterwards that of its result.
  const float* key_scales;
  const float* value_scales;
  /// This lists where the first row's weights go, piece by piece. The last is repeated for a vector that overhangs it.
  float* const* pieces;
  Index row_step;  ///< Each further row's pieces lie this many floats further on.
};

/// The steps of attention around its two matmuls, for one type of operand.
struct AttentionKernels {
  MatmulKernel matmul;
  /// These convert one head of a query or a key, and of a value. They may use `room`, which must hold `count` floats,
  /// rounded up to a whole panel.
  Words (*convert_key)(const float* x, Index count, float* room);
  Words (*convert_value)(const float* x, Index count, float* room);
  /// Makes a word of each column of as many converted values as fit in one. A null row gives zeros.
  const float* (*join_values)(const float* const* rows, Index count, float* room);
  /// Writes the softmax's numerators as the left operand of the second matmul, and overwrites the scores.
  void (*weigh)(const ScoreTile& tile);
  void (*unscale)(const float* sums, float factor, Index count, float* out);
};

struct Quantized {
  float scale;         ///< The scale is not finite if any value was not.
  std::int32_t total;  ///< The sum of the integers, without the zero point.
};

/// The scales that are needed to dequantise a row. Its values are its own integers times their scale, plus the common
/// component's integers times `common_scale`.
struct RowScales {
  Quantized own;
  float common_scale;
};

/// Some columns of one weight's sums. Only int8 has `scales`, and `common`, which holds the common component's sums.
struct ColumnSums {
  const float* sums;
  const float* bias;  ///< This may be null.
  const float* scales;
  const float* common;
};

/// The arguments for turning a matmul's sums into a layer's result.
struct FinishArgs {
  graph::Activation activation;
  ColumnSums activated;
  ColumnSums factor;  ///< If it has sums, they multiply the activated ones.
  Index stride;
  Index rows;
  Index cols;
  const RowScales* row_scales;  ///< This is null unless the sums are integers.
  int zero_point;
  float* out;
  Index out_stride;
  bool is_narrow;         ///< Whether each float of `out` takes two results in bf16.
  const float* residual;  ///< If it is set, it is added before the activation. It has the stride of `out`.
};

/// Winograd's method turns a square of 4 x 4 pixels into this many points, and those into 2 x 2 results.
constexpr Index kWinogradPoints = 16;

/// The arguments for turning the sums of one square's points into its results.
struct SquareArgs {
  graph::Activation activation;
  const float* sums;
  Index step;         ///< The points' sums start this far apart.
  const float* bias;  ///< This may be null.
  /// If the columns have `scales`, the sums are integers. They are multiplied by those and by the square's `scale`.
  const float* scales;
  float scale;
  Index cols;
  float* out;
  const float* residual;        ///< If it is set, it is added before the activation.
  std::array<Index, 4> places;  ///< The results' offsets in `out` and `residual`. A negative one is left out.
};

/// A float32 is exactly the sum of this many bfloat16 values.
constexpr Index kBf16Terms = 3;

/// In every kernel a pointer marked `?` may be null, and `out` may be the first input.
struct Kernels {
  std::string_view name;
  MatmulKernel f32;
  MatmulKernel bf16;  ///< This is the float32 kernel if the CPU has no bf16 instructions.
  MatmulKernel int8;
  AttentionKernels exact_attention;
  AttentionKernels fast_attention;  ///< Its operands have 16 bits, if the CPU multiplies those faster.

  /// Multiplies an int8 row by a panel of remainders, [word][panel_cols]. It adds the row's integer `sums` with the
  /// weights themselves, and removes their zero point.
  void (*add_remainders)(const float* row, std::int32_t row_total, const std::byte* panel, Index count,
                         const float* sums, int zero_point, float* out);
  /// Whether kBf16Terms matmuls in bf16 take less time than one in float32.
  bool splits_f32;

  /// Computes x * scale? + shift?.
  void (*scale_shift)(const float* x, const float* scale, const float* shift, Index count, float* out);
  /// Computes max(x, y), where a null `y` stands for zeros. A NaN in either gives NaN.
  void (*maximum)(const float* x, const float* y, Index count, float* out);
  void (*activate)(graph::Activation activation, const float* x, Index count, float* out);
  /// Dequantises, adds the bias, and applies the activation and the gate, in one pass.
  void (*finish)(const FinishArgs& args);
  /// Computes norm(x) * scale + shift?.
  void (*norm)(graph::op::Norm norm, const float* x, const float* scale, const float* shift, Index count, float* out);
  /// Computes a softmax's numerators, exp(x - max(x)). Returns their sum.
  float (*exponentiate)(const float* x, Index count, float* out);
  void (*multiply_by)(const float* x, float factor, Index count, float* out);
  /// Transposes `panel_cols` rows of `width` floats into a float32 panel, padded to whole chunks. A null row gives
  /// zeros.
  void (*rows_to_columns)(const float* const* rows, Index width, float* panel);
  /// Copies `width` floats into one row of panels that start `step` apart. A null row gives zeros.
  void (*row_to_panels)(const float* row, Index width, float* out, Index step);
  /// Transforms `count` channels of 4 x 4 pixels, times `factors?`, into rows of points, which start `step` apart.
  void (*to_points)(const float* const* pixels, const float* factors, Index count, float* points, Index step);
  /// Transforms the sums of the points into 2 x 2 results, and finishes those in the same pass.
  void (*from_points)(const SquareArgs& args);
  /// Applies RoPE to one head.
  void (*rope)(const float* x, const float* cos, const float* sin, Index head_dim, float* out);

  /// These round to the nearest bfloat16. The first writes floats, and the second 16 bits for each value.
  void (*round_to_bf16)(const float* x, Index count, float* out);
  void (*narrow_to_bf16)(const float* x, Index count, float* out);
  /// Scales a row to an L2 norm at which no sum of its products with another such row can overflow. `room` must hold
  /// `count` floats, rounded up to a whole panel.
  Words (*narrow_to_int16)(const float* x, Index count, float* room);
  void (*widen_bf16)(const float* words, Index count, float* out);
  /// Writes the bfloat16 values of one term, and the part of `x` that is left for the next to `rest`.
  void (*take_bf16_term)(const float* x, Index count, float* term, float* rest);
  float (*dot)(const float* x, const float* y, Index count);
  /// Computes sums += x * y? * factor.
  void (*add_scaled)(const float* x, const float* y, float factor, Index count, float* sums);
  /// Applies the orthogonal Hadamard transform to x * factors? * signs. `count` is a power of two, at least kInt8Run.
  void (*rotate)(const float* x, const float* factors, const float* signs, Index count, float* out);
  /// Subtracts `common?` times `share` from `x`, in place. Returns the smallest scale that `range` allows for the
  /// result, which is not finite if any value is not. `count` is a multiple of kInt8Run, here and in `quantize`.
  float (*finest_scale)(const Int8Range& range, float* x, const float* common, float share, Index count);
  /// Quantises to int8 with the zero point `offset`, and returns the sum of the integers without it. `remainders?` gets
  /// two extra bits for each value, which say in which quarter of its quantisation step it lay.
  std::int32_t (*quantize)(const float* x, Index count, float scale, int offset, float* out, std::uint32_t* remainders);

  const MatmulKernel& matmul(Precision precision) const {
    if (precision == Precision::int16) return fast_attention.matmul;
    return precision == Precision::f32 ? f32 : (precision == Precision::bf16 ? bf16 : int8);
  }
  const AttentionKernels& attention(Precision precision) const {
    return precision == Precision::f32 ? exact_attention : fast_attention;
  }
};

/// Returns the kernel sets that this CPU can run, best first.
const std::vector<Kernels>& supported_kernels();

/// Returns the kernel set of that name, or the best one for "". Throws Error if this CPU cannot run it.
const Kernels& select_kernels(std::string_view name);

}  // namespace sinew::cpu
