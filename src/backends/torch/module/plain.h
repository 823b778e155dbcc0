// Each operation in ATen's simplest operators. It is the twin of every fused one, and what runs in its absence.
#pragma once

#include "backends/torch/module/vendor.h"

namespace sinew::aten {

Tensors plain(const Product& product);
Tensors plain(const Gating& gating);
Tensors plain(const Normalization& normalization);
Tensors plain(const Rotation& rotation);
Tensors plain(const Attention& attention);

at::Tensor activate(graph::Activation activation, const at::Tensor& x);
/// Of the last axis.
at::Tensor rotate_half(const at::Tensor& x);

/// Attention's two products, in float32. Scores and weights are [batch, heads, rows, keys].
at::Tensor scores_of(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& hidden);
at::Tensor mix(const at::Tensor& weights, const at::Tensor& values);

/// Sines, then cosines. `turns` is [2, frequencies], as `split_turns` gives it.
at::Tensor sinusoid(const at::Tensor& time, const at::Tensor& turns);
at::Tensor split_turns(const std::vector<double>& frequencies);

}  // namespace sinew::aten
