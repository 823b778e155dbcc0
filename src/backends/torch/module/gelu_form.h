// GELU's two forms differ by at most 5e-4, which the rounding of a 16-bit type hides. So an operator's form is checked
// apart, in float32.
#pragma once

#include "backends/torch/module/vendor.h"

namespace sinew::aten {

/// Each tells whether the fused operator's result is nearer to the form that was not asked for.
bool has_other_gelu(const Fused<Matmul>& fused, const Matmul& like);
bool has_other_gelu(const Fused<Gating>& fused, const Gating& like);

template <class Operation>
bool has_other_gelu(const Fused<Operation>& /*fused*/, const Operation& /*like*/) {
  return false;
}

}  // namespace sinew::aten
