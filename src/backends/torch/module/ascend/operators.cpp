// Huawei's fused operators. Their schemas grow from release to release, so arguments are bound by name.
#include "backends/torch/module/ascend/operators.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <map>

namespace sinew::aten::ascend {
namespace {

using graph::Activation;
using Named = std::map<std::string_view, c10::IValue>;

/// Calls an operator of torch_npu. The first argument is passed by position, because releases name it `self` or
/// `input`. Arguments that are not given keep the defaults of the installed schema.
Tensors call(const std::string& name, const at::Tensor& first, Named named) {
  const c10::OperatorHandle op = c10::Dispatcher::singleton().findSchemaOrThrow(("npu::" + name).c_str(), "");
  torch::jit::Stack stack = {first};
  for (const c10::Argument& argument : std::span(op.schema().arguments()).subspan(1)) {
    if (auto given = named.extract(argument.name())) {
      stack.push_back(std::move(given.mapped()));
    } else if (const std::optional<c10::IValue>& usual = argument.default_value()) {
      stack.push_back(*usual);
    } else {
      TORCH_CHECK(false, "it needs the unknown argument ", argument.name());
    }
  }
  TORCH_CHECK(named.empty(), "it has no argument ", named.begin()->first);
  op.callBoxed(stack);
  Tensors results;
  for (const c10::IValue& result : stack) {
    if (result.isTensor()) results.push_back(result.toTensor());
  }
  return results;
}

c10::IValue optional(const at::Tensor& tensor) { return tensor.defined() ? c10::IValue(tensor) : c10::IValue(); }

Tensors geglu(const Gating& g) {
  // By default, npu_geglu applies the activation to the right half.
  const int approximate = g.activation == Activation::gelu_tanh ? 1 : 0;
  return {call("npu_geglu", g.both, {{"dim", -1}, {"approximate", approximate}, {"activate_left", true}})[0]};
}

Tensors swiglu(const Gating& g) { return call("npu_swiglu", g.both.contiguous(), {{"dim", -1}}); }

at::Tensor sum_of(const Normalization& n) {
  if (!n.y.defined()) return n.x;
  return n.gate.defined() ? at::addcmul(n.x, n.y, n.gate) : n.x + n.y;
}

at::Tensor update_of(const Normalization& n) { return (n.gate.defined() ? n.y * n.gate : n.y).expand_as(n.x); }

/// The NPU's norms take one scale for all rows. A scale that varies by row is applied afterwards.
at::Tensor gamma_of(const Normalization& n) {
  return is_one_row(n.scale) ? n.scale.flatten() : at::ones({n.scale.size(2)}, n.scale.options());
}

at::Tensor finished(at::Tensor runs, const Normalization& n) {
  if (!is_one_row(n.scale)) runs = runs * n.scale.unsqueeze(2);
  if (n.shift.defined()) runs = runs + n.shift.unsqueeze(2);
  return runs.flatten(2).to(n.type);
}

Tensors rms_norm(const Normalization& n) {
  const at::Tensor sum = sum_of(n);
  const Named arguments = {{"gamma", gamma_of(n)}, {"epsilon", double{n.norm.epsilon}}};
  return {finished(call("npu_rms_norm", in_runs(sum, n.scale.size(2)), arguments)[0], n), sum};
}

Tensors add_rms_norm(const Normalization& n) {
  const Tensors results = call("npu_add_rms_norm", n.x,
                               {{"x2", update_of(n)}, {"gamma", gamma_of(n)}, {"epsilon", double{n.norm.epsilon}}});
  return {finished(results[0].unsqueeze(2), n), results[2]};
}

Tensors add_layer_norm(const Normalization& n) {
  const Tensors results = call("npu_add_layer_norm", n.x,
                               {{"x2", update_of(n)},
                                {"gamma", n.scale.flatten()},
                                {"beta", n.shift.flatten()},
                                {"epsilon", double{n.norm.epsilon}},
                                {"additional_output", true}});
  return {results[0].to(n.type), results[3]};
}

Tensors layer_norm(const Normalization& n) {
  const at::Tensor sum = sum_of(n);
  const auto shift = n.shift.defined() ? std::optional(n.shift.flatten()) : std::nullopt;
  const std::int64_t width = n.scale.size(2);
  return {at::layer_norm(in_runs(sum, width), {width}, n.scale.flatten(), shift, n.norm.epsilon).flatten(2).to(n.type),
          sum};
}

Tensors rotary_mul(const Rotation& r) {
  const auto rotated = [&](const at::Tensor& x) {
    return call("npu_rotary_mul", in_runs(x, r.cos.size(2)),
                {{"r1", r.cos.unsqueeze(2)}, {"r2", r.sin.unsqueeze(2)}})[0]
        .flatten(2);
  };
  if (!r.keys.defined()) return {rotated(r.x)};
  return {rotated(r.x), r.key_place.copy_(rotated(r.keys)), r.value_place.copy_(r.values)};
}

/// Makes `x` contiguous, repeats its heads to match the queries' (which the Ascend 310P needs), and pads each head with
/// zeros to a multiple of 16.
at::Tensor dense(const at::Tensor& x, const Attention& a) {
  const std::int64_t shared_by = a.queries.size(2) / x.size(2);
  const at::Tensor heads = x.unsqueeze(3).expand({-1, -1, -1, shared_by, -1}).flatten(2, 3);
  const std::int64_t missing = round_up(x.size(3), 16) - x.size(3);
  return (missing == 0 ? heads : at::constant_pad_nd(heads, {0, missing})).contiguous();
}

double scale_of(const Attention& a) { return 1 / std::sqrt(static_cast<double>(a.queries.size(3))); }

constexpr std::int64_t kAllTokens = std::numeric_limits<std::int32_t>::max();

/// A 310P takes a mask only if there are as many queries as keys, in a multiple of 128.
at::Tensor as_aligned_square(const at::Tensor& mask) {
  const std::int64_t side = round_up(std::max(mask.size(2), mask.size(3)), 128);
  // The added keys are hidden. The added queries see every key, since a row that sees none has no softmax.
  const at::Tensor wide = at::constant_pad_nd(mask.to(at::kHalf), {0, side - mask.size(3)}, 1);
  return at::constant_pad_nd(wide, {0, 0, 0, side - mask.size(2)}).to(at::kBool);
}

Tensors prompt_flash_attention(const Attention& a) {
  const auto padded = [&](const at::Tensor& x, std::int64_t axis_of_mask) {
    const std::int64_t missing = a.mask.defined() ? a.mask.size(axis_of_mask) - x.size(1) : 0;
    return missing == 0 ? dense(x, a) : at::constant_pad_nd(dense(x, a), {0, 0, 0, 0, 0, missing});
  };
  // By default, this operator scales by 1, and is causal whenever it has a mask.
  const at::Tensor mixed = call("npu_prompt_flash_attention", padded(a.queries, 2),
                                {{"key", padded(a.keys, 3)},
                                 {"value", padded(a.values, 3)},
                                 {"atten_mask", optional(a.mask)},
                                 {"num_heads", a.queries.size(2)},
                                 {"scale_value", scale_of(a)},
                                 {"input_layout", "BSND"},
                                 {"pre_tokens", kAllTokens},
                                 {"next_tokens", kAllTokens}})[0];
  return {mixed.narrow(1, 0, a.queries.size(1)).narrow(3, 0, a.queries.size(3))};
}

/// This operator also takes float32. Only its version 3 can be captured, and only with the heads before the rows.
Tensors fusion_attention(const Attention& a) {
  const auto heads_first = [&](const at::Tensor& x) { return dense(x, a).transpose(1, 2).contiguous(); };
  const at::Tensor mixed = call("npu_fusion_attention_v3", heads_first(a.queries),
                                {{"key", heads_first(a.keys)},
                                 {"value", heads_first(a.values)},
                                 {"atten_mask", optional(a.mask)},
                                 {"head_num", a.queries.size(2)},
                                 {"scale", scale_of(a)},
                                 {"input_layout", "BNSD"}})[0];
  return {mixed.transpose(1, 2).narrow(3, 0, a.queries.size(3))};
}

}  // namespace

void add_operators(Vendor& vendor, const std::string& chip) {
  const bool is_310p = chip.starts_with("Ascend310P");
  // The first 910s have no further digit in their names.
  const bool is_before_910b =
      is_310p || (chip.starts_with("Ascend910") && chip.find_first_of("0123456789", 9) == std::string::npos);
  vendor.narrows = true;
  // On the NPU, true hides a key, as in Sinew and unlike in PyTorch. The mask does not broadcast along rows.
  vendor.mask_of = [=](const at::Tensor& hidden, std::int64_t rows, bool /*causal*/, at::ScalarType /*type*/) {
    const at::Tensor whole = hidden.expand({-1, -1, rows, -1}).contiguous();
    return is_310p ? as_aligned_square(whole) : whole;
  };

  const auto is_gelu = [](const Gating& g) {
    return g.activation == Activation::gelu_tanh || g.activation == Activation::gelu_erf;
  };
  vendor.fused<Gating>() = {{"npu_geglu", is_gelu, geglu},
                            {"npu_swiglu", [](const Gating& g) { return g.activation == Activation::silu; }, swiglu}};

  const auto is_rms = [](const Normalization& n) { return n.norm.kind == graph::NormKind::rms; };
  const auto is_shared_layer = [](const Normalization& n) {
    return n.norm.kind == graph::NormKind::layer && is_one_row(n.scale) && (!n.shift.defined() || is_one_row(n.shift));
  };
  vendor.fused<Normalization>() = {
      {"npu_add_rms_norm", [=](const Normalization& n) { return is_rms(n) && n.y.defined(); }, add_rms_norm},
      {"npu_rms_norm", is_rms, rms_norm, true},
      {"npu_add_layer_norm",
       [=](const Normalization& n) { return is_shared_layer(n) && n.y.defined() && n.shift.defined(); },
       add_layer_norm},
      {"layer_norm", is_shared_layer, layer_norm}};

  const auto can_rotate = [](const Rotation& r) {
    const std::int64_t width = r.cos.size(2);
    return width < 896 && std::max(r.x.size(0), r.x.size(2) / width) < 1000 && r.cos.size(1) == r.x.size(1) &&
           r.cos.size(0) <= r.x.size(0) && r.sin.sizes() == r.cos.sizes();
  };
  // On older chips this operator takes a path that capture refuses, and capture saves far more than it does.
  if (!is_before_910b) vendor.fused<Rotation>() = {{"npu_rotary_mul", can_rotate, rotary_mul, true}};

  const auto is_small = [](const Attention& a) { return a.queries.size(3) <= 512 && a.queries.size(2) <= 256; };
  vendor.fused<Attention>() = {{"npu_prompt_flash_attention",
                                [=](const Attention& a) { return is_small(a) && a.queries.element_size() == 2; },
                                prompt_flash_attention}};
  if (!is_310p) vendor.fused<Attention>().push_back({"npu_fusion_attention_v3", is_small, fusion_attention, true});
}

}  // namespace sinew::aten::ascend
