#pragma once

#include "backends/torch/module/vendor.h"

namespace sinew::aten::cuda {

/// `stream` gives the current one.
void add_operators(Vendor& vendor, void* (*stream)());

}  // namespace sinew::aten::cuda
