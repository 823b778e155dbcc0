// Computes a 3 x 3 convolution by Winograd's method, with 16 multiplications for four results instead of 36.
// The pixels and the weights are transformed into 16 points each, and every point has a matmul of its own.
#pragma once

#include <optional>

#include "backends/cpu/binder.h"

namespace sinew::cpu {

constexpr double kWinogradShareOfWork = 16.0 / 36;

/// Returns the precision in which Winograd's method computes this node, if that method is the fastest. An int8 node may
/// get bf16 or int16, which is then faster, because no window has to be quantised.
std::optional<Precision> winograd_precision(const Kernels& kernels, const graph::Graph& graph, const graph::Node& node);
Step bind_winograd(Binder& binder, const graph::Node& node, Precision precision);

}  // namespace sinew::cpu
