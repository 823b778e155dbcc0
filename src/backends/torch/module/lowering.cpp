#include "backends/torch/module/lowering.h"

#include "backends/torch/module/attention.h"
#include "backends/torch/module/dropout.h"
#include "backends/torch/module/residual_steps.h"
#include "backends/torch/module/windows.h"

namespace sinew::aten {
namespace {

using graph::kNone;
using graph::Node;
using graph::ValueId;
using Slot = Tape::Slot;
using Type = at::ScalarType;
namespace op = graph::op;

class Lowering {
 public:
  Lowering(Values& values, Operators& operators, const Device& device)
      : v_(values), run_(operators), device_(device), attention_(values, operators, device), windows_(values, device) {
    const auto want = [&](ValueId id, Type type) {
      Type& wanted = wanted_.try_emplace(id, type).first->second;
      if (wanted != type) wanted = at::kFloat;
    };
    for (const ValueId id : v_.scope.net.outputs) want(id, at::kFloat);
    for (const Node& node : v_.scope.net.nodes) {
      if (const auto precision = node.weights_precision()) want(node.inputs[0], v_.constants.type_of(*precision));
      if (node.as<op::JoinRows>() == nullptr && node.as<op::Gather>() == nullptr) continue;
      for (const ValueId id : node.inputs) want(id, at::kFloat);
    }
    if (device.vendor.has<ResidualStep>()) residual_steps_ = find_residual_steps(values);
    for (const auto& [norm, around] : residual_steps_) absorbed_.insert({around.before, around.after});
  }

  /// Whether the node is lowered as part of another.
  bool is_absorbed(const Node& node) const { return absorbed_.contains(&node) || attention_.absorbs(node); }

  void operator()(const Node& node, const op::Positions& positions) {
    const auto position_at = [positions](const graph::Counts& counts, Index row) {
      return positions.start.at(counts) + std::min(row, positions.count.at(counts) - 1);
    };
    const Slot all = v_.integers(v_.rows(node.outputs[0]), position_at);
    const bool is_batched = v_.shape(node.outputs[0]).batched;
    emit(node, at::kInt, {all}, [=](const Tensors& in) { return is_batched ? in[0] : in[0].narrow(0, 0, 1); });
  }

  void operator()(const Node& node, const op::Gather& /*gather*/) {
    const ValueId table = node.inputs[0];
    const Type kept = v_.is_constant(table) ? v_.constants.table_type(v_.scope.part, table) : v_.type(table);
    const Slot rows = v_.pick(v_.as(table, kept), v_.rows(table), v_.shape(table).batched, v_[node.inputs[1]]);
    emit(node, v_.type(table), {rows}, [type = v_.type(table)](const Tensors& in) { return in[0].to(type); });
  }

  void operator()(const Node& node, const op::Sinusoid& code) {
    const Slot turns = v_.tape.constant(device_.upload(split_turns(code.frequencies)));
    emit(node, at::kFloat, {v_.as(node.inputs[0], at::kFloat), turns},
         [](const Tensors& in) { return sinusoid(in[0], in[1]); });
  }

  void operator()(const Node& node, const op::Affine& affine) {
    unary(node, [affine](const at::Tensor& x) {
      const at::Tensor scaled = affine.scale == 1 ? x : x * affine.scale;
      return affine.offset == 0 ? scaled : scaled + affine.offset;
    });
  }

  void operator()(const Node& node, const op::Add& /*add*/) {
    binary(node, [](const auto& a, const auto& b) { return a + b; });
  }

  void operator()(const Node& node, const op::Multiply& /*multiply*/) {
    binary(node, [](const auto& a, const auto& b) { return a * b; });
  }

  void operator()(const Node& node, const op::Activate& op) {
    unary(node, [op](const at::Tensor& x) { return activate(op.activation, x); });
  }

  void operator()(const Node& node, const op::Columns& columns) {
    unary(node, [columns](const at::Tensor& x) { return x.narrow(2, columns.first, columns.count); });
  }

  void operator()(const Node& node, const op::Interleave& runs) {
    unary(node, [runs](const at::Tensor& x) { return x.unflatten(1, {-1, runs.count}).transpose(2, 3).flatten(2); });
  }

  void operator()(const Node& node, const op::Flatten& runs) {
    unary(node, [runs](const at::Tensor& x) { return x.unflatten(1, {-1, runs.count}).flatten(2); });
  }

  void operator()(const Node& node, const op::Unfold& unfold) {
    const Type type = v_.type(node.inputs[0]);
    emit(node, type, {windows_.gather(unfold.window, node.inputs[0], node.inputs[1], type)},
         [](const Tensors& in) { return in[0].flatten(2); });
  }

  void operator()(const Node& node, const op::MaxPool& pool) {
    const Type type = v_.type(node.inputs[0]);
    if (v_.scope.call == nullptr) {
      return emit(node, type, {windows_.gather(pool.window, node.inputs[0], node.inputs[1], type)},
                  [](const Tensors& in) { return in[0].amax(2); });
    }
    const auto take_most = [window = pool.window](const at::Tensor& maps, const Tensors& /*all*/) {
      return at::max_pool2d(maps, window.side, window.stride, window.side / 2);
    };
    v_.define(node.outputs[0],
              windows_.slide(pool.window, {v_[node.inputs[0]]}, node.inputs[1], node.outputs[0], take_most), type);
  }

  void operator()(const Node& node, const op::Convolution& convolution) {
    const Type type = v_.constants.type_of(convolution.precision);
    const graph::Activation activation = convolution.activation;
    const ValueId residual = node.inputs[4];
    if (residual == kNone) {
      return v_.define(node.outputs[0], convolve(node, convolution.window, type, activation), type);
    }
    const Type of_sum = promoted(type, v_.type(residual));
    emit(node, of_sum, {convolve(node, convolution.window, type, graph::Activation::none), v_.as(residual, of_sum)},
         [activation](const Tensors& in) { return activate(activation, in[0] + in[1]); });
  }

  void operator()(const Node& node, const op::Apply& apply) {
    using enum op::Apply::Function;
    unary(node, [f = apply.function](const at::Tensor& x) {
      return f == exp ? x.exp() : f == abs ? x.abs() : x.floor();
    });
  }

  void operator()(const Node& node, const op::Dropout& dropout) {
    const ValueId x = node.inputs[0];
    v_.define(node.outputs[0],
              drop_out(v_, v_.batched(x, v_.type(x)), dropout, node.inputs[1], 1, v_.rows(x), v_.shape(x).cols),
              v_.type(x));
  }

  void operator()(const Node& node, const op::RotateHalf& heads) {
    unary(node, [heads](const at::Tensor& x) { return rotate_half(in_runs(x, heads.head_dim)).flatten(2); });
  }

  void operator()(const Node& node, const op::Softmax& softmax) {
    unary(node, [softmax](const at::Tensor& x) { return x.unflatten(2, {softmax.groups, -1}).softmax(3).flatten(2); });
  }

  void operator()(const Node& node, const op::JoinRows& /*join*/) {
    v_.define(node.outputs[0], v_.joined(node.inputs, at::kFloat), at::kFloat);
  }

  void operator()(const Node& node, const op::JoinColumns& /*join*/) {
    Tape::Slots parts;
    for (const ValueId id : node.inputs) parts.push_back(v_.repeated(id, node.outputs[0], at::kFloat));
    const Dims dims = {v_.shape(node.outputs[0]).batched ? v_.scope.batch : 1, v_.rows(node.outputs[0]), -1};
    emit(node, at::kFloat, parts, [dims](Tensors in) {
      for (at::Tensor& part : in) part = part.expand(dims);
      return at::cat(in, 2);
    });
  }

  void operator()(const Node& node, const op::Norm& norm) {
    normalize(norm, {node.inputs[0], kNone, kNone, node.inputs[1], node.inputs[2]}, node.outputs[0], kNone);
  }

  void operator()(const Node& node, const op::AddNorm& fused) {
    if (residual_steps_.contains(&node)) return residual_step(node, fused.norm, residual_steps_[&node]);
    normalize(fused.norm, node.inputs, node.outputs[1], node.outputs[0]);
  }

  void operator()(const Node& node, const op::Linear& linear) {
    const Type type = v_.constants.type_of(linear.precision);
    define_columns(node, matmul(node, v_.as(node.inputs[0], type), type, linear.activation), type);
  }

  void operator()(const Node& node, const op::GatedLinear& gated) {
    const Type type = v_.constants.type_of(gated.precision);
    emit(node, type, {matmul(node, v_.as(node.inputs[0], type), type, graph::Activation::none)},
         [gated, &run = run_](const Tensors& in) { return run(Gating{in[0], gated.activation})[0]; });
  }

  void operator()(const Node& node, const op::Rope& /*rope*/) {
    const ValueId x = node.inputs[0];
    const Type type = v_.type(x);
    emit(node, type, {v_[x], broadcast_operand(node.inputs[1], x, type), broadcast_operand(node.inputs[2], x, type)},
         [&run = run_](const Tensors& in) { return run(Rotation{in[0], in[1], in[2]})[0]; });
  }

  void operator()(const Node& node, const op::Attention& op) { attention_.lower(node, op); }
  void operator()(const Node& node, const op::Scores& op) { attention_.lower(node, op); }
  void operator()(const Node& node, const op::Mix& op) { attention_.lower(node, op); }
  void operator()(const Node& node, const op::DroppingAttention& op) { attention_.lower(node, op); }

 private:
  void emit(const Node& node, Type type, Tape::Slots inputs, const std::function<at::Tensor(const Tensors&)>& step) {
    v_.define(node.outputs[0], v_.tape.add(std::move(inputs), step), type);
  }

  template <class Step>
  void unary(const Node& node, const Step& step) {
    emit(node, v_.type(node.inputs[0]), {v_[node.inputs[0]]}, [step](const Tensors& in) { return step(in[0]); });
  }

  Type promoted(Type a, Type b) const {
    if (a == b) return a;
    return !device_.vendor.narrows ? at::kFloat : (a == at::kFloat ? b : a);
  }

  Type promoted_type(ValueId a, ValueId b) const { return promoted(v_.type(a), v_.type(b == kNone ? a : b)); }

  /// Broadcasts an operand to the rows of `whole`. It is cast to `type` only if the vendor cannot mix types.
  Slot broadcast_operand(ValueId id, ValueId whole, Type type) {
    return v_.repeated(id, whole, id == kNone || device_.vendor.narrows ? type : v_.type(id));
  }

  template <class Step>
  void binary(const Node& node, const Step& step) {
    const ValueId a = node.inputs[0];
    const Type type = promoted_type(a, node.inputs[1]);
    emit(node, type, {broadcast_operand(a, a, type), broadcast_operand(node.inputs[1], a, type)},
         [step](const Tensors& in) {
           const std::int64_t width = in[1].size(2);
           if (width == 1 || width == in[0].size(2)) return step(in[0], in[1]);
           return step(in_runs(in[0], width), in[1].unsqueeze(2)).flatten(2);
         });
  }

  /// `ids` lists the inputs in AddNorm's order.
  void normalize(op::Norm norm, const std::vector<ValueId>& ids, ValueId result, ValueId sum) {
    const Type of_sum = promoted_type(ids[0], ids[1]);
    const Type type = wanted_.contains(result) ? wanted_[result] : of_sum;
    Tape::Slots inputs = {v_.shape(result).batched ? v_.batched(ids[0], of_sum) : v_.as(ids[0], of_sum)};
    for (const ValueId id : std::span(ids).subspan(1)) inputs.push_back(broadcast_operand(id, result, of_sum));
    const Tape::Slots slots = v_.tape.add(inputs, 2, [=, &run = run_](const Tensors& in) {
      return run(Normalization{in[0], in[1], in[2], in[3], in[4], norm, type});
    });
    v_.define(result, slots[0], type);
    if (sum != kNone) v_.define(sum, slots[1], of_sum);
  }

  /// Concatenates the node's weights, and its biases. A trainable weight is never fused, and is cast on each run.
  std::pair<Slot, Slot> weights_of(const Node& node, Type type) {
    if (!v_.is_constant(node.inputs[1])) return {v_.as(node.inputs[1], type), v_.as(node.inputs[2], type)};
    const std::vector<ValueId> weights = node.weights();
    std::vector<ValueId> biases;
    Dims sizes;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      biases.push_back(node.inputs[2 * i + 2]);
      sizes.push_back(v_.rows(weights[i]));
    }
    const bool has_bias = std::ranges::count(biases, kNone) != std::ssize(biases);
    return {v_.tape.constant(v_.constants.stacked(v_.scope.part, weights, type)),
            has_bias ? v_.tape.constant(v_.constants.biases(v_.scope.part, biases, sizes, type)) : Tape::kNoSlot};
  }

  Slot matmul(const Node& node, Slot input, Type type, graph::Activation activation) {
    const auto [weight, bias] = weights_of(node, type);
    return v_.tape.add({input, weight, bias}, [=, &run = run_](const Tensors& in) {
      return multiply_rows(run, in[0], in[1], in[2], activation);
    });
  }

  Slot convolve(const Node& node, const graph::Sliding& window, Type type, graph::Activation activation) {
    if (v_.scope.call == nullptr) {
      return matmul(node, windows_.gather(window, node.inputs[0], node.inputs[3], type), type, activation);
    }
    const auto slide = [=](const at::Tensor& maps, const Tensors& all) {
      const at::Tensor kernel = all[1].view({all[1].size(1), window.side, window.side, -1}).permute({0, 3, 1, 2});
      const auto bias = all[2].defined() ? std::optional(all[2].flatten()) : std::nullopt;
      if (window.side == 1 && window.stride > 1) {
        // oneDNN's backward pass for a strided 1×1 convolution can write out of bounds, so the pixels are picked first.
        const at::Tensor picked = maps.slice(2, {}, {}, window.stride).slice(3, {}, {}, window.stride);
        return activate(activation, at::conv2d(picked, kernel, bias));
      }
      return activate(activation, at::conv2d(maps, kernel, bias, window.stride, window.side / 2 * window.dilation,
                                             window.dilation));
    };
    const Tape::Slots inputs = {v_.as(node.inputs[0], type), v_.as(node.inputs[1], type), v_.as(node.inputs[2], type)};
    return windows_.slide(window, inputs, node.inputs[3], node.outputs[0], slide);
  }

  /// Defines a node's outputs, which lie side by side in `all`.
  void define_columns(const Node& node, Slot all, Type type) {
    if (node.outputs.size() == 1) return v_.define(node.outputs[0], all, type);
    Index first = 0;
    for (const ValueId id : node.outputs) {
      const Index count = v_.shape(id).cols;
      v_.define(id, v_.tape.add({all}, [=](const Tensors& in) { return in[0].narrow(2, first, count); }), type);
      first += count;
    }
  }

  void residual_step(const Node& node, op::Norm norm, const AroundNorm& around) {
    const auto* gated = around.after->as<op::GatedLinear>();
    const graph::Activation activation =
        gated != nullptr ? gated->activation : std::get<op::Linear>(around.after->op).activation;
    const Type type = v_.constants.type_of(std::get<op::Linear>(around.before->op).precision);
    const std::vector<ValueId>& ids = node.inputs;
    const ValueId sum = node.outputs[0];
    const auto [weight, bias] = weights_of(*around.before, type);
    const auto [next_weight, next_bias] = weights_of(*around.after, type);
    const auto in_float32 = [&](ValueId id) { return v_.repeated(id, sum, at::kFloat); };
    const Slot residual = v_.shape(sum).batched ? v_.batched(ids[0], at::kFloat) : v_.as(ids[0], at::kFloat);
    const Tape::Slots inputs = {v_.as(around.before->inputs[0], type),
                                weight,
                                bias,
                                residual,
                                in_float32(ids[2]),
                                in_float32(ids[3]),
                                in_float32(ids[4]),
                                next_weight,
                                next_bias};
    const Tape::Slots slots = v_.tape.add(inputs, 2, [=, is_gated = gated != nullptr, &run = run_](const Tensors& in) {
      return run(ResidualStep{
          in[0], in[1], in[2], {in[3], {}, in[4], in[5], in[6], norm, type}, in[7], in[8], activation, is_gated});
    });
    define_columns(*around.after, slots[0], type);
    v_.define(sum, slots[1], at::kFloat);
  }

  Values& v_;
  Operators& run_;
  const Device& device_;
  AttentionLowering attention_;
  WindowLowering windows_;
  std::map<ValueId, Type> wanted_;
  std::map<const Node*, AroundNorm> residual_steps_;
  std::set<const Node*> absorbed_;
};

}  // namespace

void lower(Values& values, Operators& operators, const Device& device, const Watcher& watcher) {
  Lowering lowering(values, operators, device);
  const Net& net = values.scope.net;
  for (const ValueId id : net.inputs) values.show(id, watcher);
  for (const Node& node : net.nodes) {
    if (!lowering.is_absorbed(node)) std::visit([&](const auto& op) { lowering(node, op); }, node.op);
    for (const ValueId id : node.outputs) values.show(id, watcher);
    if (net.values[node.outputs[0]].ends_layer) values.tape.cut();
  }
}

}  // namespace sinew::aten
