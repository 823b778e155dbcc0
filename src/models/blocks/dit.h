#pragma once

#include <vector>

#include "models/blocks/layers.h"

namespace sinew::models {

/// A block has dropout only in a loss.
struct BlockDropout {
  double rate = 0;
  double final_rate = 0;  ///< This further dropout ends the attention and the MLP.
};

/// Returns the sines, then the cosines, of `time` at the `count` frequencies 10000^(-i / `steps`).
Value time_code(Value time, Index count, Index steps);

/// A plain transformer of the same blocks, with learnt norms and only self-attention.
Value self_attention_transformer(const Scope& w, Value x, Index heads, BlockDropout rates);

/// A diffusion transformer, conditioned on `time`. Block i attends to `contexts[i]`, or to `x` if that is empty.
Value dit(const Scope& w, Value x, Value time, const std::vector<Value>& contexts, Index heads, BlockDropout rates);

}  // namespace sinew::models
