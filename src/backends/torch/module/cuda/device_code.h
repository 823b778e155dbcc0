// What all the kernels share: loads and stores, activations, and the launch.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <initializer_list>

#include "backends/torch/module/cuda/kernels.h"

namespace sinew::aten::cuda {

constexpr int kWarp = 32;

/// Neighbouring values that one instruction moves.
template <class Number, int kCount>
struct alignas(sizeof(Number) * kCount) Pack {
  Number at[kCount];
};

template <int kCount>
using Floats = Pack<float, kCount>;

/// Returns a row of this block's sample. In every kernel, blockIdx.z is the sample.
template <class Number>
__device__ Number* row_of(const Matrix& matrix, int row) {
  return static_cast<Number*>(matrix.data) + blockIdx.z * matrix.sample_stride + row * matrix.row_stride;
}

template <int kCount, class Number>
__device__ Pack<Number, kCount>& pack_at(Number* first) {
  return *reinterpret_cast<Pack<Number, kCount>*>(first);
}

template <class To, class From, int kCount>
__device__ Pack<To, kCount> converted(const Pack<From, kCount>& given) {
  const Pack<From, kCount> from = given;  // A copy of the whole pack is one load.
  Pack<To, kCount> to;
  for (int i = 0; i < kCount; ++i) to.at[i] = static_cast<To>(from.at[i]);
  return to;
}

/// Loads values of any type. The type is checked at run time, which costs little outside a kernel's inner loop.
template <int kCount>
__device__ Floats<kCount> load(const Matrix& matrix, int row, int column, float if_absent = 0) {
  if (matrix.data == nullptr) {
    Floats<kCount> same;
    for (float& value : same.at) value = if_absent;
    return same;
  }
  if (matrix.type == Type::bf16) return converted<float>(pack_at<kCount>(row_of<__nv_bfloat16>(matrix, row) + column));
  if (matrix.type == Type::f16) return converted<float>(pack_at<kCount>(row_of<__half>(matrix, row) + column));
  return pack_at<kCount>(row_of<float>(matrix, row) + column);
}

template <int kCount>
__device__ void store(const Matrix& matrix, int row, int column, const Floats<kCount>& values) {
  if (matrix.type == Type::bf16) {
    pack_at<kCount>(row_of<__nv_bfloat16>(matrix, row) + column) = converted<__nv_bfloat16>(values);
  } else if (matrix.type == Type::f16) {
    pack_at<kCount>(row_of<__half>(matrix, row) + column) = converted<__half>(values);
  } else {
    pack_at<kCount>(row_of<float>(matrix, row) + column) = values;
  }
}

/// Returns the sum over each group of `kLanes` neighbouring threads to all of them.
template <int kLanes>
__device__ float sum_over(float value) {
  for (int distance = kLanes / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

/// Returns the factor that normalises a row. An overflow must show, and not become a row of zeros.
inline __device__ float norm_factor(float variance, float epsilon) {
  return isinf(variance) ? variance * 0 : rsqrtf(variance + epsilon);
}

inline __device__ float apply_curve(Curve curve, float x) {
  if (curve == Curve::none) return x;
  if (curve == Curve::relu) return x < 0 ? 0 : x;
  if (curve == Curve::gelu_erf) return 0.5F * x * erfcf(-0.70710678F * x);
  // Half of 1 + tanh(u) is the logistic function of 2u.
  return x / (1 + expf(curve == Curve::silu ? -x : -1.59576912F * (x + 0.044715F * x * x * x)));
}

inline __host__ __device__ int count_groups(int count, int per_group) { return (count + per_group - 1) / per_group; }

/// Whether groups of `width` columns are aligned for loads and stores of `count` values.
inline bool is_packed(int count, int width, std::initializer_list<Matrix> matrices) {
  return width % count == 0 && std::all_of(matrices.begin(), matrices.end(), [count](const Matrix& m) {
           const std::uintptr_t alignment = count * (m.type == Type::f32 ? sizeof(float) : sizeof(__half));
           return reinterpret_cast<std::uintptr_t>(m.data) % alignment == 0 &&
                  (m.sample_stride | m.row_stride) % count == 0;
         });
}

template <class Arguments>
const char* start(void (*kernel)(Arguments), void* stream, dim3 blocks, int threads, Arguments arguments) {
  void* pointers[] = {&arguments};
  const cudaError_t error =
      cudaLaunchKernel(kernel, blocks, dim3(threads), pointers, 0, static_cast<cudaStream_t>(stream));
  if (error == cudaSuccess) return nullptr;
  cudaGetLastError();  // Clear the error, so that PyTorch's next launch does not report it.
  return cudaGetErrorString(error);
}

}  // namespace sinew::aten::cuda
