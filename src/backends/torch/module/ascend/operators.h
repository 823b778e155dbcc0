#pragma once

#include "backends/torch/module/vendor.h"

namespace sinew::aten::ascend {

/// `chip` is CANN's name for it, such as "Ascend910B3".
void add_operators(Vendor& vendor, const std::string& chip);

}  // namespace sinew::aten::ascend
