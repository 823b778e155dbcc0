#pragma once

#include "backends/cpu/kernels/kernels.h"

namespace sinew::cpu {

/// For bf16 or int8, on x86-64 alone.
Product amx_product(Precision precision);

}  // namespace sinew::cpu
