#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <memory>

#include "backends/torch/module/cuda/kernels.h"
#include "oracles/oracle.h"
#include "support/random.h"

namespace sinew::testing {

namespace cuda = aten::cuda;

/// Returns the largest relative error of rounding to a type. That of float32 counts as none.
inline double rounding_of(cuda::Type type) { return std::array{0.0, 0x1p-8, 0x1p-11}[static_cast<int>(type)]; }

/// A kernel's operand with random values and strides. It ends where its allocation ends, so that ASan catches any
/// overrun.
class Operand {
 public:
  static constexpr int kBatch = 2;

  struct Form {
    int rows;
    int cols;
    cuda::Type type;
    bool repeats = false;    ///< Whether the samples or the rows may be one and the same.
    bool is_shared = false;  ///< Whether the samples are one and the same.
    float spread = 1;
  };

  Operand(Random& random, const Form& form, bool is_aligned) : form_(form) {
    const int row_stride = form.cols + (is_aligned ? 8 : 1) * static_cast<int>(random.between(0, 2));
    matrix = {nullptr, form.type, std::int64_t{form.rows} * row_stride, row_stride};
    if (form.is_shared || (form.repeats && random.one_in(2))) matrix.sample_stride = 0;
    if (form.repeats && random.one_in(2)) matrix.row_stride = 0;
    const std::vector<float> values =
        random.normal((kBatch - 1) * matrix.sample_stride + (form.rows - 1) * matrix.row_stride + form.cols);
    with_number([&]<class Number>(Number) {
      const std::size_t skipped = is_aligned ? 0 : sizeof(Number);
      bytes_.reset(new (kAlignment) std::byte[skipped + values.size() * sizeof(Number)]);
      matrix.data = bytes_.get() + skipped;
      std::ranges::transform(values, static_cast<Number*>(matrix.data),
                             [&](float value) { return static_cast<Number>(value * form.spread); });
    });
  }

  Table table(int sample) const {
    Table rows;
    with_number([&]<class Number>(Number) {
      for (int row = 0; row < form_.rows; ++row) {
        rows.emplace_back(start<Number>(sample, row), start<Number>(sample, row) + form_.cols);
      }
    });
    return rows;
  }

  void fill_row(int sample, int row, float value) const {
    with_number(
        [&]<class Number>(Number) { std::fill_n(start<Number>(sample, row), form_.cols, static_cast<Number>(value)); });
  }

  cuda::Matrix matrix;

 private:
  static constexpr std::align_val_t kAlignment{32};

  struct Free {
    void operator()(std::byte* bytes) const { operator delete[](bytes, kAlignment); }
  };

  template <class Visit>
  void with_number(const Visit& visit) const {
    if (matrix.type == cuda::Type::bf16) return visit(__nv_bfloat16());
    return matrix.type == cuda::Type::f16 ? visit(__half()) : visit(0.0F);
  }

  template <class Number>
  Number* start(int sample, int row) const {
    return static_cast<Number*>(matrix.data) + sample * matrix.sample_stride + row * matrix.row_stride;
  }

  Form form_;
  std::unique_ptr<std::byte, Free> bytes_;
};

}  // namespace sinew::testing
