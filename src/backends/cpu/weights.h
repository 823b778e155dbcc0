#pragma once

#include <vector>

#include "backends/cpu/matmul.h"
#include "backends/cpu/weight_cache.h"
#include "base/thread_pool.h"

namespace sinew::cpu {

struct PackedWeight {
  std::vector<Panel> panels;
  const float* scales = nullptr;             ///< In int8 and int16, each output channel has a quantisation scale.
  std::vector<const std::byte*> remainders;  ///< In int8, each panel has a matching panel of remainders.
};

/// The weights of linear layers that share one input.
struct PackedWeights {
  Buffer buffer;
  std::vector<PackedWeight> weights;
  const float* factors = nullptr;  ///< In int8 and int16, the input's channels are multiplied by these factors.
};

/// Packs tensors of the shape [outputs, depth]. In the precision f32, 16-bit weights stay 16-bit in memory.
/// `channels` is the width of the layer's input, which is less than the depth only in a convolution.
PackedWeights pack_weights(const Kernels& kernels, Precision precision, const std::vector<Tensor>& tensors,
                           Index channels, ThreadPool& pool, WeightCache& cache);

}  // namespace sinew::cpu
