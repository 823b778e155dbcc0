// Computes a 3 x 3 convolution by Winograd's method, with 16 multiplications for four results instead of 36.
// The pixels and the weights are transformed into 16 points each, and every point has a matmul of its own.
#pragma once

#include "backends/cpu/binder.h"

namespace sinew::cpu {

constexpr double kWinogradShareOfWork = 16.0 / 36;

bool suits_winograd(const Kernels& kernels, const graph::Graph& graph, const graph::Node& node);
Step bind_winograd(Binder& binder, const graph::Node& node);

}  // namespace sinew::cpu
