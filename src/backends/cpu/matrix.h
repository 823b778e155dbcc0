// A value as kernels see it: the rows in use of all samples, back to back, with no padding between them.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "graph/backend.h"

namespace sinew::cpu {

/// Starts to fetch a row that is needed soon.
inline void prefetch(const float* row, Index count) {
  for (Index at = 0; at < count; at += 16) __builtin_prefetch(row + at, 0, 2);
}

struct RowRef {
  Index sample = 0;
  Index row = 0;
};

/// Records where each sample's rows start in the current call. Values of the same length share one layout.
class RowLayout {
 public:
  RowLayout(const graph::Shape& shape, Index max_batch)
      : length_(shape.rows), batched_(shape.batched), starts_(max_batch + 1) {}

  void update(std::span<const graph::Sample> batch) {
    samples_ = batched_ ? std::ssize(batch) : 1;
    for (Index i = 0; i < samples_; ++i) starts_[i + 1] = starts_[i] + length_.at(batch[i].counts);
  }

  Index samples() const { return samples_; }
  Index total() const { return starts_[samples_]; }
  Index start(Index sample) const { return batched_ ? starts_[sample] : 0; }
  Index count(Index sample) const { return batched_ ? starts_[sample + 1] - starts_[sample] : starts_[1]; }

  RowRef locate(Index row) const {
    const Index sample = std::upper_bound(starts_.begin() + 1, starts_.begin() + samples_, row) - starts_.begin() - 1;
    return {sample, row - starts_[sample]};
  }

 private:
  graph::Length length_;
  bool batched_;
  std::vector<Index> starts_;
  Index samples_ = 0;
};

/// An absent optional operand is a Matrix with no data, whose rows are null.
struct Matrix {
  float* data = nullptr;
  Index cols = 0;
  const RowLayout* rows = nullptr;

  /// Returns a row. An index past the sample's last row wraps around, which is how operands broadcast.
  float* operator[](RowRef ref) const {
    if (data == nullptr) return nullptr;
    const Index count = rows->count(ref.sample);
    return data + (rows->start(ref.sample) + (ref.row < count ? ref.row : ref.row % count)) * cols;
  }

  /// Returns the same memory as it is laid out when it holds two bf16 values in each float.
  Matrix in_bf16() const { return {data, cols / 2, rows}; }
};

/// Returns a row, and starts to fetch the one after it. The hardware prefetches the rest of a long row.
inline const float* prefetch_next(const Matrix& matrix, RowRef ref) {
  constexpr Index kMostFloats = 1024;
  const float* const row = matrix[ref];
  if (row != nullptr) prefetch(row + matrix.cols, std::min(matrix.cols, kMostFloats));
  return row;
}

/// Returns a row of several matrices, indexed as if each sample's rows were concatenated.
inline float* joined_row(std::span<const Matrix> segments, RowRef ref) {
  for (const Matrix& segment : segments) {
    const Index count = segment.rows->count(ref.sample);
    if (ref.row < count) return segment[ref];
    ref.row -= count;
  }
  return nullptr;
}

}  // namespace sinew::cpu
