// The fusions that ATen lacks. They know nothing of PyTorch, so that any nvcc builds them in seconds.
#pragma once

#include <cstdint>

namespace sinew::aten::cuda {

enum class Type : std::uint8_t { f32, bf16, f16 };

/// [batch, rows, columns] with dense columns. A stride of 0 repeats, and null data is an operand that is left out.
struct Matrix {
  void* data = nullptr;
  Type type = Type::f32;
  std::int64_t sample_stride = 0;
  std::int64_t row_stride = 0;
};

struct Launch {
  void* stream;
  int batch;
  int rows;
};

/// A thread keeps its part of a run in registers.
constexpr int kMaxNormWidth = 4096;

/// sum = x + y * gate, and out = norm(sum) * scale + shift, for each run of `width` columns.
struct AddNorm {
  Matrix x, y, gate, scale, shift, sum, out;
  int width;
  int runs;
  bool centres;
  float epsilon;
};

/// Rotates the heads of x into out, and those of keys into key_place, and copies values to value_place.
struct Rope {
  Matrix x, cos, sin, keys, values, out, key_place, value_place;
  int head_size;
  int heads;
  int key_heads;
};

enum class Curve : std::uint8_t { gelu_tanh, gelu_erf, silu };

/// out = curve(the first `width` columns) * the next.
struct Gate {
  Matrix both, out;
  int width;
  Curve curve;
};

/// Each gives null, or CUDA's message.
const char* launch(const Launch& launch, const AddNorm& norm);
const char* launch(const Launch& launch, const Rope& rope);
const char* launch(const Launch& launch, const Gate& gate);

}  // namespace sinew::aten::cuda
