// The fused kernels that ATen lacks. They do not include PyTorch, so any nvcc builds them in seconds.
#pragma once

#include <cstdint>

namespace sinew::aten::cuda {

enum class Type : std::uint8_t { f32, bf16, f16 };

/// A view of [batch, rows, columns] with contiguous columns. A stride of 0 broadcasts, and null data is an absent
/// operand.
struct Matrix {
  void* data = nullptr;
  Type type = Type::f32;
  std::int64_t sample_stride = 0;
  std::int64_t row_stride = 0;
};

struct Launch {
  void* stream;
  int batch;
};

/// Computes sum = x + y * gate and out = norm(sum) * scale + shift, normalising each group of `width` columns.
struct AddNorm {
  Matrix x, y, gate, scale, shift, sum, out;
  int rows;
  int width;
  int runs;
  bool centres;
  float epsilon;
};

/// Whether one block can hold a group. It holds 4096 columns, or 1024 if they are not aligned.
bool fits(const AddNorm& norm);

/// Rotates the heads of x into out, and those of keys into key_place, and copies values to value_place.
struct Rope {
  Matrix x, cos, sin, keys, values, out, key_place, value_place;
  int rows;
  int head_size;
  int heads;
  int key_heads;
};

enum class Curve : std::uint8_t { none, gelu_tanh, gelu_erf, silu, relu };

/// Computes out = curve(the first `width` columns) * the next `width` columns.
struct Gate {
  Matrix both, out;
  int rows;
  int width;
  Curve curve;
};

/// Computes sum = residual + (x * weight^T + bias) * gate. x has the type of the weight, which is [width, depth].
struct LinearAdd {
  Matrix x, weight, bias, residual, gate, sum;
  int rows;
  int depth;
  int width;
};

/// Computes out = curve((norm(x) * scale + shift) * weight^T + bias), in the weight's type. x, scale and shift are
/// float32, and the last two have one row. A gated weight has 2 * `width` rows, whose results are combined as in Gate.
struct NormLinear {
  Matrix x, scale, shift, weight, bias, out;
  int rows;
  int depth;
  int width;
  bool centres;
  float epsilon;
  Curve curve;
  bool is_gated;
};

constexpr int kKeysPerSplit = 128;
constexpr int kMaxHeadSize = 256;
constexpr int kMaxSegments = 4;

/// Computes attention without a mask. Each matrix has its heads side by side. cos and sin are float32, and the others
/// share one type.
struct SplitAttention {
  Matrix queries, keys, values, out;
  /// If these are present, the kernel applies RoPE to the queries and to `new_keys`. It first writes those keys, and
  /// `new_values`, into the last segment of the keys and values.
  Matrix cos, sin, new_keys, new_values;
  int rows;
  int heads;
  int key_heads;
  int head_size;
  /// Whether a query sees the last segment only up to its own row.
  bool is_causal;
  /// The keys are `segments` runs of rows, each padded to its capacity. The other capacities are zero.
  int segments;
  int capacities[kMaxSegments];
  /// The real length of each segment, as [batch, segments] on the device. Null means that there is no padding.
  const std::int32_t* lengths;
  float* results;
  unsigned* arrivals;  ///< These must be zero, and the kernel leaves them so.
};

/// The sizes of SplitAttention's two buffers.
struct Workspace {
  std::int64_t results;
  std::int64_t arrivals;
};

Workspace workspace_of(int batch, const SplitAttention& attention);

/// Whether the current GPU can run LinearAdd, NormLinear and SplitAttention.
bool has_tensor_cores();

/// These return null on success, and otherwise CUDA's error message.
const char* launch(const Launch& on, const AddNorm& norm);
const char* launch(const Launch& on, const Rope& rope);
const char* launch(const Launch& on, const Gate& gate);
const char* launch(const Launch& on, const LinearAdd& linear);
const char* launch(const Launch& on, const NormLinear& linear);
const char* launch(const Launch& on, const SplitAttention& attention);

}  // namespace sinew::aten::cuda
