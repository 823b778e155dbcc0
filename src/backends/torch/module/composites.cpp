#include "backends/torch/module/composites.h"

#include "backends/torch/module/operators.h"

namespace sinew::aten {

Tensors run_parts(const CachedAttention& attention, Operators& run) {
  const graph::AttentionLayout& layout = attention.layout;
  const at::Tensor queries = attention.rotation.cos.defined() ? run(attention.rotation)[0] : attention.rotation.x;
  const Index heads = CachedAttention::stacks_heads(layout, attention.repeats_keys) ? 1 : layout.heads;
  const auto as_keys = [&](const at::Tensor& x) {
    return attention.repeats_keys ? x.unsqueeze(2).expand({-1, -1, heads, -1}) : x.unflatten(2, {layout.kv_heads, -1});
  };
  const bool is_one_segment = attention.capacities.size() == 1;
  const Attention plain_attention{queries.reshape({queries.size(0), queries.size(1) * layout.heads / heads, heads, -1}),
                                  as_keys(attention.keys),
                                  as_keys(attention.values),
                                  attention.hidden,
                                  attention.mask,
                                  layout.causal && is_one_segment,
                                  is_one_segment ? attention.lengths : at::Tensor()};
  return {run(plain_attention)[0].reshape(queries.sizes())};
}

Tensors run_parts(const ResidualStep& step, Operators& run) {
  Normalization norm = step.norm;
  norm.y = multiply_rows(run, step.x, step.weight, step.bias);
  const Tensors normalised = run(norm);
  const at::Tensor next = multiply_rows(run, normalised[0], step.next_weight, step.next_bias,
                                        step.is_gated ? graph::Activation::none : step.activation);
  return {step.is_gated ? run(Gating{next, step.activation})[0] : next, normalised[1]};
}

at::Tensor multiply_rows(Operators& run, const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                         graph::Activation activation) {
  const Matmul matmul{x.flatten(2).flatten(0, 1), weight.squeeze(0), bias.defined() ? bias.flatten() : bias,
                      activation};
  return run(matmul)[0].unflatten(0, {x.size(0), -1});
}

}  // namespace sinew::aten
