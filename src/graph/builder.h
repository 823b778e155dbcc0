// Builds a graph from ordinary expressions. These functions emit only plain nodes, which the passes fuse later.
#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace sinew::graph {

class Builder;

/// A graph with dropout takes each sample's seed here.
constexpr const char* kSeedInput = "dropout_seed";

/// A handle to a value of a graph under construction. An empty handle stands for an absent optional operand.
struct Value {
  Builder* builder = nullptr;
  ValueId id = kNone;

  explicit operator bool() const { return id != kNone; }
  Shape shape() const;
  Length rows() const { return shape().rows; }
  Index cols() const { return shape().cols; }
  Value named(std::string name) const;
};

class Builder {
 public:
  /// Declares a count that each sample sets, from 1 to `limit`. Counts lists the variables in the order declared.
  Length variable(Index limit);
  Value input(std::string name, Length rows, Index cols, DType dtype = DType::f32);
  /// The tensor's first axis gives the rows, and the others the columns. A vector is one row. A tensor of i32 holds
  /// ids.
  Value constant(const Tensor& tensor);
  Value positions(Length start, Length count);
  /// Returns the next dropout, and the input of its seed.
  std::pair<op::Dropout, Value> next_dropout(double rate);
  /// Adds a node. Its result is batched if any input is.
  Value emit(Op op, const std::vector<Value>& inputs, Shape shape);

  Graph& graph() { return graph_; }
  Graph finish(const std::vector<Value>& outputs);

 private:
  Value add_value(ValueInfo info);

  Graph graph_;
  int variables_ = 0;
  Index dropouts_ = 0;
};

Value operator+(Value a, Value b);
Value operator*(Value a, Value b);
Value operator+(Value x, float offset);
Value operator*(Value x, float scale);
/// Subtraction has no node of its own: these multiply by -1, and then add.
Value operator-(Value x);
Value operator-(Value a, Value b);
Value operator-(float offset, Value x);
Value gelu_tanh(Value x);
Value gelu_erf(Value x);
Value silu(Value x);
Value relu(Value x);

Value gather(Value table, Value ids);
Value sinusoid(Value t, std::vector<double> frequencies);
Value norm(Value x, op::Norm norm, Value scale, Value shift = {});
Value linear(Value x, Value weight, Value bias = {});
Value columns(Value x, Index first, Index count);
Value slice_rows(Value x, Index first, Index count);
Value interleave(Value x, Index count);
Value flatten(Value x, Index count);
Value join_rows(const std::vector<Value>& parts);
Value join_columns(const std::vector<Value>& parts);

/// `size` holds the height and the width of the image that the feature map `x` was computed from.
Value unfold(Value x, Value size, const Sliding& window);
Value max_pool(Value x, Value size, const Sliding& window);

/// Applies rotary position embedding, in the form that pairs each head's two halves.
Value rope(Value x, Value cos, Value sin);
Value attention(Value queries, const std::vector<Value>& keys, const std::vector<Value>& values,
                const AttentionLayout& layout);

// Only losses may use the functions below, unless the rate of dropout is 0.
Value exp(Value x);
Value abs(Value x);
Value floor(Value x);
Value dropout(Value x, double rate);
/// Attends with dropout on the attention weights.
Value dropping_attention(Value queries, Value keys, Value values, Index heads, double rate);

}  // namespace sinew::graph
