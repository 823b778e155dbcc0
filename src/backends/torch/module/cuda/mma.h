// The tensor cores' instructions. Only nvcc knows them, so the tests bring their own for the host.
#pragma once

#include "backends/torch/module/cuda/device_code.h"

#ifdef __CUDACC__
namespace sinew::aten::cuda {

// Each function adds a × b to the warp's 16 × 8 sums. The first argument selects the operands' type, where float means
// TF32. GPUs before Ampere lack these instructions, and has_tensor_cores() keeps the kernels from running there.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define SINEW_MMA(shape, type)                                                          \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type                  \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"   \
               : "+f"(sums.at[0]), "+f"(sums.at[1]), "+f"(sums.at[2]), "+f"(sums.at[3]) \
               : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b.at[0]), "r"(b.at[1]))
#else
#define SINEW_MMA(shape, type) __trap()
#endif

inline __device__ void mma(__nv_bfloat16, Floats<4>& sums, Pack<unsigned, 4> a, Pack<unsigned, 2> b) {
  SINEW_MMA("m16n8k16", "bf16");
}

inline __device__ void mma(__half, Floats<4>& sums, Pack<unsigned, 4> a, Pack<unsigned, 2> b) {
  SINEW_MMA("m16n8k16", "f16");
}

inline __device__ void mma(float, Floats<4>& sums, Pack<unsigned, 4> a, Pack<unsigned, 2> b) {
  SINEW_MMA("m16n8k8", "tf32");
}

#undef SINEW_MMA

}  // namespace sinew::aten::cuda
#endif
