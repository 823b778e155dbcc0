#pragma once

#include "backends/torch/module/vendor.h"

namespace sinew::aten {

/// PyTorch multiplies float32 with MKL, which leaves a third of an AMD CPU unused. This does it, and its gradients,
/// with the oneDNN that PyTorch also has.
Fused<Product> product_by_onednn();

}  // namespace sinew::aten
