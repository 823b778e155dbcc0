// The kinds of node. Each comment gives the inputs in order and the result; `x?` may be kNone.
//
// Every value is a matrix for each sample. Where an operand is said to repeat, row i of the result takes its
// row i mod rows, and likewise for columns. That one rule covers biases, position tables, rotations shared by
// all heads, and conditioning for each sample or for each token.
#pragma once

#include <concepts>
#include <cstdint>
#include <variant>
#include <vector>

#include "graph/length.h"

namespace sinew::graph {

enum class Activation : std::uint8_t { none, gelu_tanh, gelu_erf, silu, relu };
/// The type that a matmul's operands are rounded to. Its sums stay float32, and on the cpu back end so does its result.
/// No graph asks for int16. It is what some CPUs compute attention and convolutions in.
enum class Precision : std::uint8_t { f32, bf16, int8, f16, int16 };
enum class NormKind : std::uint8_t { rms, layer };

/// Describes an attention's heads and mask. Keys and values come as a list of segments, read as if concatenated along
/// the rows.
struct AttentionLayout {
  Index heads = 1;
  Index kv_heads = 1;
  /// The last segment holds the queries' own keys, and a query sees those only up to its own row.
  bool causal = false;
  auto operator<=>(const AttentionLayout&) const = default;
};

/// A square window that slides over a feature map, centred on every `stride`-th pixel. Outside the map it reads zeros.
///
/// A feature map has a row for each pixel, from left to right and then down. It covers an image that is padded to a
/// multiple of `alignment`, so that its rows are a fixed multiple of one variable. The padding counts as outside.
struct Sliding {
  Index side = 1;
  Index stride = 1;
  Index dilation = 1;
  Index scale = 1;  ///< The image is this many times as wide as the feature map.
  Index alignment = 1;
  auto operator<=>(const Sliding&) const = default;
};

namespace op {

/// () -> a column of the integers from `start` on.
struct Positions {
  Length start;
  Length count;
  auto operator<=>(const Positions&) const = default;
};

/// (table, ids) -> the table's rows. Ids count within the sample.
struct Gather {
  auto operator<=>(const Gather&) const = default;
};

/// (column t) -> the sines of t * frequency, then the cosines.
struct Sinusoid {
  std::vector<double> frequencies;
  auto operator<=>(const Sinusoid&) const = default;
};

/// (x) -> x * scale + offset.
struct Affine {
  float scale = 1;
  float offset = 0;
  auto operator<=>(const Affine&) const = default;
};

/// (a, b) -> a + b, where b repeats.
struct Add {
  auto operator<=>(const Add&) const = default;
};

/// (a, b) -> a * b, where b repeats.
struct Multiply {
  auto operator<=>(const Multiply&) const = default;
};

/// (x) -> activation(x).
struct Activate {
  Activation activation = Activation::none;
  auto operator<=>(const Activate&) const = default;
};

/// (x, scale, shift?) -> norm(x) * scale + shift, for each group of columns as wide as `scale`. The rows of `scale` and
/// `shift` repeat.
struct Norm {
  NormKind kind = NormKind::rms;
  float epsilon = 0;
  auto operator<=>(const Norm&) const = default;
};

/// (x, then a weight [out, in] and a bias? for each output) -> activation(x * weight^T + bias).
/// Only passes give it several outputs, an activation or a lower precision.
struct Linear {
  Activation activation = Activation::none;
  Precision precision = Precision::f32;
  auto operator<=>(const Linear&) const = default;
};

/// (x) -> as many columns as the result has, from `first` on.
struct Columns {
  Index first = 0;
  Index count = 0;
  auto operator<=>(const Columns&) const = default;
};

/// (a, b, ...) -> each sample's rows, concatenated.
struct JoinRows {
  auto operator<=>(const JoinRows&) const = default;
};

/// (a, b, ...) -> the columns, concatenated. The rows of all inputs but the first repeat.
struct JoinColumns {
  auto operator<=>(const JoinColumns&) const = default;
};

/// (x) -> each run of `count` rows as one row: their first values, then their second, and so on.
struct Interleave {
  Index count = 1;
  auto operator<=>(const Interleave&) const = default;
};

/// (x) -> each run of `count` rows as one row, one after another.
struct Flatten {
  Index count = 1;
  auto operator<=>(const Flatten&) const = default;
};

/// (feature map, the image's height and width) -> a row for each window, in the order (y, x, channel).
struct Unfold {
  Sliding window;
  auto operator<=>(const Unfold&) const = default;
};

/// (feature map, the image's height and width) -> each channel's maximum in each window.
struct MaxPool {
  Sliding window;
  auto operator<=>(const MaxPool&) const = default;
};

/// (x) -> in each head, the halves (p, q) become (-q, p).
struct RotateHalf {
  Index head_dim = 0;
  auto operator<=>(const RotateHalf&) const = default;
};

/// (q, key segments...) -> q * k^T / sqrt(head size). Each head has a column for the most keys there can be;
/// those that the query does not see hold minus infinity.
struct Scores {
  AttentionLayout layout;
  auto operator<=>(const Scores&) const = default;
};

/// (x) -> the softmax of each of `groups` equal runs of columns.
struct Softmax {
  Index groups = 1;
  auto operator<=>(const Softmax&) const = default;
};

/// (weights laid out as Scores gives them, value segments...) -> each head's weighted sum of the values.
struct Mix {
  AttentionLayout layout;
  Precision precision = Precision::f32;  ///< It takes effect only once the node is fused into an Attention.
  auto operator<=>(const Mix&) const = default;
};

// Only passes emit the nodes below. Each is a fusion of several of those above.

/// (q, key segments..., value segments...) -> Mix(Softmax(Scores)), with no matrix of scores.
/// In any lower precision, the back end may round the operands of both matmuls to a 16-bit type of its choice.
struct Attention {
  AttentionLayout layout;
  Precision precision = Precision::f32;
  auto operator<=>(const Attention&) const = default;
};

/// (x, cos, sin) -> x * cos + RotateHalf(x) * sin, where cos and sin are one head wide and repeat.
struct Rope {
  auto operator<=>(const Rope&) const = default;
};

/// (x, y, gate?, scale, shift?) -> the sum x + y * gate, and its Norm.
struct AddNorm {
  Norm norm;
  auto operator<=>(const AddNorm&) const = default;
};

/// (x, gate weight, gate bias?, up weight, up bias?) -> activation(Linear by gate) * Linear by up.
struct GatedLinear {
  Activation activation = Activation::none;
  Precision precision = Precision::f32;
  auto operator<=>(const GatedLinear&) const = default;
};

/// (feature map, weight, bias?, the image's height and width, residual?) -> activation(Linear(Unfold) + residual), with
/// no matrix of windows.
struct Convolution {
  Sliding window;
  Activation activation = Activation::none;
  Precision precision = Precision::f32;
  auto operator<=>(const Convolution&) const = default;
};

// Only losses emit the nodes below, so only a back end that trains runs them.

/// (x) -> function(x).
struct Apply {
  enum class Function : std::uint8_t { exp, abs, floor };
  Function function = Function::exp;
  auto operator<=>(const Apply&) const = default;
};

/// (x, seed) -> x, with each value zeroed at the given rate and the others scaled up. The mask depends only on the
/// sample's seed, which is an input of two integers, and on the `site`. A seed of 0 switches dropout off.
struct Dropout {
  double rate = 0;
  Index site = 0;
  auto operator<=>(const Dropout&) const = default;
};

/// (q, k, v, seed) -> Mix(Dropout(Softmax(Scores))).
struct DroppingAttention {
  Index heads = 1;
  Dropout dropout;
  auto operator<=>(const DroppingAttention&) const = default;
};

template <class Kind>
concept OnlyInLosses =
    std::same_as<Kind, Apply> || std::same_as<Kind, Dropout> || std::same_as<Kind, DroppingAttention>;

}  // namespace op

using Op =
    std::variant<op::Positions, op::Gather, op::Sinusoid, op::Affine, op::Add, op::Multiply, op::Activate, op::Norm,
                 op::Linear, op::Columns, op::JoinRows, op::JoinColumns, op::Interleave, op::Flatten, op::Unfold,
                 op::MaxPool, op::RotateHalf, op::Scores, op::Softmax, op::Mix, op::Attention, op::Rope, op::AddNorm,
                 op::GatedLinear, op::Convolution, op::Apply, op::Dropout, op::DroppingAttention>;

}  // namespace sinew::graph
