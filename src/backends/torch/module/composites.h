// Each composite operation as its parts. This is the reference for its fused operators, and their fallback.
#pragma once

#include "backends/torch/module/vendor.h"

namespace sinew::aten {

class Operators;

Tensors run_parts(const CachedAttention& attention, Operators& run);
Tensors run_parts(const ResidualStep& step, Operators& run);

/// Runs a Matmul on each row of x, which is [batch, rows, ...]. The weight and the bias have a batch of 1.
at::Tensor multiply_rows(Operators& run, const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                         graph::Activation activation = graph::Activation::none);

}  // namespace sinew::aten
