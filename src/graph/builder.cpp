#include "graph/builder.h"

#include "base/error.h"

namespace sinew::graph {
namespace {

std::vector<ValueId> ids_of(const std::vector<Value>& values) {
  std::vector<ValueId> ids(values.size());
  std::ranges::transform(values, ids.begin(), &Value::id);
  return ids;
}

/// Emits a node whose result has as many rows as its first input.
Value emit(Op op, const std::vector<Value>& inputs, Index cols) {
  return inputs[0].builder->emit(std::move(op), inputs, {.rows = inputs[0].rows(), .cols = cols});
}

bool rows_repeat(Value part, Value whole) { return whole.rows().is_multiple_of(part.rows()); }

Value elementwise(Op op, Value a, Value b) {
  ensure(rows_repeat(b, a) && a.cols() % b.cols() == 0, "the second operand must repeat to fill the first");
  return emit(std::move(op), {a, b}, a.cols());
}

Value merge_rows(Op op, Value x, Index count) {
  ensure(x.rows().is_multiple_of({count}), "merged rows must come in whole runs");
  return x.builder->emit(std::move(op), {x}, {.rows = x.rows() / count, .cols = x.cols() * count});
}

Value slide(Op op, Value x, Value size, const Sliding& window, Index cols) {
  ensure(size.rows() == Length{1} && size.cols() == 2 && size.shape().dtype == DType::i32,
         "an image's size must be two integers");
  const Index area = window.stride * window.stride;
  ensure(
      window.side % 2 == 1 && window.alignment % (window.scale * window.stride) == 0 && x.rows().is_multiple_of({area}),
      "a window must have a centre, and its stride must divide the feature map");
  return x.builder->emit(std::move(op), {x, size}, {.rows = x.rows() / area, .cols = cols});
}

std::vector<Value> prepend(Value first, std::vector<Value> rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

}  // namespace

Shape Value::shape() const { return builder->graph().shape(id); }

Value Value::named(std::string name) const {
  builder->graph().values[id].name = std::move(name);
  return *this;
}

Value Builder::add_value(ValueInfo info) {
  graph_.values.push_back(std::move(info));
  return {this, static_cast<ValueId>(graph_.values.size() - 1)};
}

Length Builder::variable(Index limit) {
  Length length;
  length.factors.at(variables_) = 1;
  graph_.limits[variables_++] = limit;
  return length;
}

Value Builder::input(std::string name, Length rows, Index cols, DType dtype) {
  const Value value = add_value({.shape = {rows, cols, true, dtype}, .name = std::move(name)});
  graph_.inputs.push_back(value.id);
  return value;
}

Value Builder::constant(const Tensor& tensor) {
  ensure(tensor.count() > 0, "a constant must not be empty");
  const Index rows = tensor.dims().size() > 1 ? tensor.dims()[0] : 1;
  const DType dtype = tensor.dtype() == DType::i32 ? DType::i32 : DType::f32;
  return add_value({.shape = {.rows = {rows}, .cols = tensor.count() / rows, .dtype = dtype}, .constant = tensor});
}

Value Builder::positions(Length start, Length count) {
  return emit(op::Positions{start, count}, {}, {count, 1, !(start + count).is_fixed(), DType::i32});
}

std::pair<op::Dropout, Value> Builder::next_dropout(double rate) {
  if (dropouts_ == 0) input(kSeedInput, {1}, 2, DType::i32);
  return {{rate, dropouts_++}, {this, graph_.find(kSeedInput)}};
}

Value Builder::emit(Op op, const std::vector<Value>& inputs, Shape shape) {
  shape.batched |= std::ranges::any_of(inputs, [](Value input) { return input && input.shape().batched; });
  const Value result = add_value({.shape = shape});
  graph_.nodes.push_back({std::move(op), ids_of(inputs), {result.id}});
  return result;
}

Graph Builder::finish(const std::vector<Value>& outputs) {
  graph_.outputs = ids_of(outputs);
  return std::move(graph_);
}

Value operator+(Value a, Value b) { return elementwise(op::Add{}, a, b); }
Value operator*(Value a, Value b) { return elementwise(op::Multiply{}, a, b); }
Value operator+(Value x, float offset) { return emit(op::Affine{1, offset}, {x}, x.cols()); }
Value operator*(Value x, float scale) { return emit(op::Affine{scale, 0}, {x}, x.cols()); }
Value operator-(Value x) { return x * -1; }
Value operator-(Value a, Value b) { return a + -b; }
Value operator-(float offset, Value x) { return -x + offset; }
Value gelu_tanh(Value x) { return emit(op::Activate{Activation::gelu_tanh}, {x}, x.cols()); }
Value gelu_erf(Value x) { return emit(op::Activate{Activation::gelu_erf}, {x}, x.cols()); }
Value silu(Value x) { return emit(op::Activate{Activation::silu}, {x}, x.cols()); }
Value relu(Value x) { return emit(op::Activate{Activation::relu}, {x}, x.cols()); }

Value gather(Value table, Value ids) {
  ensure(ids.shape().dtype == DType::i32 && ids.cols() == 1, "ids must be a column of integers");
  return table.builder->emit(op::Gather{}, {table, ids}, {.rows = ids.rows(), .cols = table.cols()});
}

Value sinusoid(Value t, std::vector<double> frequencies) {
  ensure(t.cols() == 1, "a time must be one column");
  const Index cols = 2 * std::ssize(frequencies);
  return emit(op::Sinusoid{std::move(frequencies)}, {t}, cols);
}

Value norm(Value x, op::Norm norm, Value scale, Value shift) {
  const auto fits = [&](Value v) { return rows_repeat(v, x) && v.cols() == scale.cols(); };
  ensure(x.cols() % scale.cols() == 0 && fits(scale) && (!shift || fits(shift)),
         "a norm's scale and shift must fit its input");
  return emit(norm, {x, scale, shift}, x.cols());
}

Value linear(Value x, Value weight, Value bias) {
  const Index outputs = weight.rows().fixed;
  ensure(weight.cols() == x.cols() && (!bias || bias.cols() == outputs), "a linear's weights must fit its input");
  return emit(op::Linear{}, {x, weight, bias}, outputs);
}

Value columns(Value x, Index first, Index count) {
  ensure(first >= 0 && count > 0 && first + count <= x.cols(), "columns must lie inside the value");
  return emit(op::Columns{first, count}, {x}, count);
}

Value slice_rows(Value x, Index first, Index count) { return gather(x, x.builder->positions({first}, {count})); }

Value interleave(Value x, Index count) { return merge_rows(op::Interleave{count}, x, count); }
Value flatten(Value x, Index count) { return merge_rows(op::Flatten{count}, x, count); }

Value unfold(Value x, Value size, const Sliding& window) {
  return slide(op::Unfold{window}, x, size, window, window.side * window.side * x.cols());
}

Value max_pool(Value x, Value size, const Sliding& window) {
  return slide(op::MaxPool{window}, x, size, window, x.cols());
}

Value join_rows(const std::vector<Value>& parts) {
  Shape shape{.cols = parts[0].cols()};
  for (const Value part : parts) {
    ensure(part.cols() == shape.cols, "joined rows must be equally wide");
    shape.rows = shape.rows + part.rows();
  }
  return parts[0].builder->emit(op::JoinRows{}, parts, shape);
}

Value join_columns(const std::vector<Value>& parts) {
  Index cols = 0;
  for (const Value part : parts) {
    ensure(rows_repeat(part, parts[0]), "joined columns must repeat to fill the first");
    cols += part.cols();
  }
  return emit(op::JoinColumns{}, parts, cols);
}

Value rope(Value x, Value cos, Value sin) {
  ensure(cos.cols() % 2 == 0 && sin.cols() == cos.cols(), "a rotated head must have two halves");
  const Value kept = x * cos;
  return kept + emit(op::RotateHalf{cos.cols()}, {x}, x.cols()) * sin;
}

Value attention(Value queries, const std::vector<Value>& keys, const std::vector<Value>& values,
                const AttentionLayout& layout) {
  ensure(queries.cols() % layout.heads == 0 && layout.heads % layout.kv_heads == 0, "heads must divide evenly");
  ensure(!keys.empty() && keys.size() == values.size(), "each segment needs keys and values");
  const Index kv_cols = queries.cols() / layout.heads * layout.kv_heads;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    ensure(keys[i].cols() == kv_cols && values[i].cols() == kv_cols && keys[i].rows() == values[i].rows(),
           "keys and values must fit the queries");
  }
  ensure(!layout.causal || keys.back().rows() == queries.rows(), "only self-attention can be causal");

  const Graph& graph = queries.builder->graph();
  const Index most_keys = key_count(graph, ids_of(keys), graph.limits);
  const Value scores = emit(op::Scores{layout}, prepend(queries, keys), layout.heads * most_keys);
  const Value weights = emit(op::Softmax{layout.heads}, {scores}, scores.cols());
  return emit(op::Mix{layout}, prepend(weights, values), queries.cols());
}

Value exp(Value x) { return emit(op::Apply{op::Apply::Function::exp}, {x}, x.cols()); }
Value abs(Value x) { return emit(op::Apply{op::Apply::Function::abs}, {x}, x.cols()); }
Value floor(Value x) { return emit(op::Apply{op::Apply::Function::floor}, {x}, x.cols()); }

Value dropout(Value x, double rate) {
  if (rate == 0) return x;
  const auto [own, seed] = x.builder->next_dropout(rate);
  return emit(own, {x, seed}, x.cols());
}

Value dropping_attention(Value queries, Value keys, Value values, Index heads, double rate) {
  if (rate == 0) return attention(queries, {keys}, {values}, {.heads = heads, .kv_heads = heads});
  const auto [own, seed] = queries.builder->next_dropout(rate);
  return emit(op::DroppingAttention{heads, own}, {queries, keys, values, seed}, queries.cols());
}

}  // namespace sinew::graph
