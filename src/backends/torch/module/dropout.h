#pragma once

#include "backends/torch/module/values.h"

namespace sinew::aten {

/// Applies a dropout to a tensor whose first axis is the batch, and whose last axis has `cols` values. The axes between
/// them are the `heads`, if there are several, and the `rows`.
Tape::Slot drop_out(Values& values, Tape::Slot x, const graph::op::Dropout& dropout, graph::ValueId seed, Index heads,
                    Index rows, Index cols);

}  // namespace sinew::aten
