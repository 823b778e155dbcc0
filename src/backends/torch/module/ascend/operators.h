#pragma once

#include "backends/torch/module/vendor.h"

namespace sinew::aten::ascend {

void add_operators(Vendor& vendor);

}  // namespace sinew::aten::ascend
