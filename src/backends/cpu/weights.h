#pragma once

#include <vector>

#include "backends/cpu/matmul.h"
#include "backends/cpu/weight_cache.h"
#include "base/thread_pool.h"

namespace sinew::cpu {

struct PackedWeight {
  std::vector<Panel> panels;
  // For int8.
  const float* scales = nullptr;             ///< One for each output.
  std::vector<const std::byte*> remainders;  ///< A panel of them for each panel.
};

/// Weights that multiply the same rows.
struct PackedWeights {
  Buffer buffer;
  std::vector<PackedWeight> weights;
  const float* factors = nullptr;  ///< int8: what the rows' channels are multiplied by.
};

/// Each tensor is [outputs, depth]. For f32 it stays as narrow as it was stored.
PackedWeights pack_weights(const Kernels& kernels, Precision precision, const std::vector<Tensor>& tensors,
                           ThreadPool& pool, WeightCache& cache);

}  // namespace sinew::cpu
