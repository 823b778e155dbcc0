// What all the kernels share: loads and stores, activations, and the launch.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cstring>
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

/// Reinterprets the first bytes of a value.
template <class To, class From>
__device__ To same_bits(const From& from) {
  static_assert(sizeof(To) <= sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

template <class To, class From, int kCount>
__device__ Pack<To, kCount> converted(const Pack<From, kCount>& given) {
  const Pack<From, kCount> from = given;  // A copy of the whole pack is one load.
  Pack<To, kCount> to;
  for (int i = 0; i < kCount; ++i) to.at[i] = static_cast<To>(from.at[i]);
  return to;
}

template <class Number, int kCount>
__device__ void store_as(Number* first, const Floats<kCount>& values) {
#ifdef __CUDA_ARCH__
  // nvcc sometimes splits a pack's store into one for each value, but never this one.
  if constexpr (sizeof(Number) * kCount == 16) {
    return __stwb(reinterpret_cast<uint4*>(first), same_bits<uint4>(converted<Number>(values)));
  }
#endif
  pack_at<kCount>(first) = converted<Number>(values);
}

/// Returns where a value of any type is.
inline __device__ void* address_of(const Matrix& matrix, int row, int column) {
  const std::int64_t index = blockIdx.z * matrix.sample_stride + row * matrix.row_stride + column;
  return static_cast<char*>(matrix.data) + index * (matrix.type == Type::f32 ? 4 : 2);
}

/// Neighbouring values of any type, on their way from memory.
///
/// A thread waits for the memory when it first uses a value, even if only to convert it. A kernel therefore fetches all
/// its operands before it reads any of them, and waits only once.
template <int kCount>
class Fetched {
 public:
  __device__ Fetched(const Matrix& matrix, int row, int column, float if_absent = 0) : type_(matrix.type) {
    for (unsigned& word : words_.at) word = same_bits<unsigned>(if_absent);
    if (matrix.data == nullptr) return;
    void* first = address_of(matrix, row, column);
    if (type_ == Type::f32) {
      words_ = pack_at<kCount>(static_cast<unsigned*>(first));
    } else if constexpr (kCount == 1) {
      words_.at[0] = *static_cast<std::uint16_t*>(first);
    } else {
      const Pack<unsigned, kCount / 2> pairs = pack_at<kCount / 2>(static_cast<unsigned*>(first));
      for (int i = 0; i < kCount / 2; ++i) words_.at[i] = pairs.at[i];
    }
  }

  __device__ Floats<kCount> read() const {
    if (type_ == Type::bf16) return converted<float>(same_bits<Pack<__nv_bfloat16, kCount>>(words_));
    if (type_ == Type::f16) return converted<float>(same_bits<Pack<__half, kCount>>(words_));
    return same_bits<Floats<kCount>>(words_);
  }

 private:
  Type type_;
  Pack<unsigned, kCount> words_;
};

template <int kCount>
__device__ void store(const Matrix& matrix, int row, int column, const Floats<kCount>& values) {
  void* first = address_of(matrix, row, column);
  if (matrix.type == Type::bf16) return store_as(static_cast<__nv_bfloat16*>(first), values);
  if (matrix.type == Type::f16) return store_as(static_cast<__half*>(first), values);
  store_as(static_cast<float*>(first), values);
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

template <int kCount>
__device__ Floats<kCount> apply_curve(Curve curve, const Floats<kCount>& given) {
  Floats<kCount> all = given;
  if (curve == Curve::relu) {
    for (float& x : all.at) x = x < 0 ? 0 : x;
  } else if (curve == Curve::gelu_erf) {
    for (float& x : all.at) x = 0.5F * x * erfcf(-0.70710678F * x);
  } else if (curve != Curve::none) {
    // Half of 1 + tanh(u) is the logistic function of 2u.
    const float linear = curve == Curve::silu ? -1 : -1.59576912F;
    const float cubic = curve == Curve::silu ? 0 : 0.044715F * linear;
    for (float& x : all.at) x = __fdividef(x, 1 + __expf(x * (linear + cubic * x * x)));
  }
  return all;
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
