// Just enough of CUDA to run kernels on the host.
#pragma once

#include <fibers.h>

#include <cmath>
#include <cstdint>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the names are CUDA's.
#define __global__
#define __device__
#define __host__
#define __shared__ static
#define __launch_bounds__(...)

using std::isinf;
inline float rsqrtf(float x) { return 1 / std::sqrt(x); }
#define __expf std::exp  // The C library declares this name.
inline float __fdividef(float x, float y) { return x / y; }
inline int min(int a, int b) { return std::min(a, b); }
inline int max(int a, int b) { return std::max(a, b); }

struct dim3 {
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) noexcept : x(x), y(y), z(z) {}
  unsigned x, y, z;
};

inline dim3 blockIdx, blockDim, gridDim;
inline const struct {
  const unsigned& x;
} threadIdx{cuda_on_host::block.thread};

using cudaStream_t = void*;
enum cudaError_t : std::uint8_t { cudaSuccess, cudaErrorInvalidConfiguration };
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t /*error*/) { return "invalid configuration"; }

struct cudaFuncAttributes {
  int ptxVersion;
};

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Kernel* /*kernel*/) {
  attributes->ptxVersion = 90;
  return cudaSuccess;
}

namespace cuda_on_host {

inline long launches = 0;

inline Barrier& own_warp() { return block.warps[block.thread / kWarp]; }

}  // namespace cuda_on_host

inline void __syncthreads() {
  wait_at(cuda_on_host::block.all, blockDim.x, [] {});
}
inline void __syncwarp() {
  wait_at(cuda_on_host::own_warp(), cuda_on_host::kWarp, [] {});
}
inline void __threadfence() {}

inline unsigned atomicInc(unsigned* counter, unsigned most) {
  return std::exchange(*counter, *counter >= most ? 0 : *counter + 1);
}

inline float __shfl_xor_sync(unsigned /*all_lanes*/, float value, int distance) {
  static float by_pass[2][cuda_on_host::kMaxThreads];
  float* offered = by_pass[cuda_on_host::own_warp().passes % 2];
  offered[threadIdx.x] = value;
  __syncwarp();
  return offered[threadIdx.x ^ distance];
}

template <class Arguments>
cudaError_t cudaLaunchKernel(void (*kernel)(Arguments), dim3 grid, dim3 threads, void** arguments,
                             std::size_t /*shared*/, cudaStream_t /*stream*/) {
  if (grid.x * grid.y * grid.z * threads.x == 0 || std::max(grid.y, grid.z) > 65535 ||
      threads.x > cuda_on_host::kMaxThreads) {
    return cudaErrorInvalidConfiguration;
  }
  const auto first = static_cast<unsigned>(++cuda_on_host::launches);
  gridDim = grid;
  blockDim = threads;
  cuda_on_host::block.kernel = [=] { kernel(*static_cast<Arguments*>(arguments[0])); };
  for (blockIdx.z = 0; blockIdx.z < grid.z; ++blockIdx.z) {
    // A GPU runs blocks in any order, so each launch starts with another one.
    for (unsigned j = 0; j < grid.y; ++j) {
      blockIdx.y = (first + j) % grid.y;
      for (unsigned i = 0; i < grid.x; ++i) {
        blockIdx.x = (first + i) % grid.x;
        cuda_on_host::run_block(threads.x);
      }
    }
  }
  return cudaSuccess;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
