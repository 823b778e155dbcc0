// The keys and values of one attention head, as the panels of attention's two matmuls.
#pragma once

#include "backends/cpu/matmul.h"
#include "backends/cpu/matrix.h"

namespace sinew::cpu {

/// It lives in memory that the caller owns.
class PackedHead {
 public:
  /// The keys and values of one head of one sample. Either list of segments may be empty.
  struct Source {
    std::span<const Matrix> keys;
    std::span<const Matrix> values;
    Index sample;
    Index head;
    Index count;  ///< The number of keys in all segments together.
  };

  PackedHead(const Kernels& kernels, const AttentionKernels& attention, Index head_dim, Index most_keys);

  PackedHead at(float* memory) const;
  Index head_dim() const { return head_dim_; }
  Index floats() const {
    return 2 * most_keys_ + key_panels() * key_panel_floats() + value_panels() * value_panel_floats();
  }
  /// A row of this many floats holds the result of either matmul.
  Index widest_result() const { return std::max(most_keys_, value_panels() * matmul_.panel_cols); }

  /// Packs one panel of keys and their values, padded with zeros past the last key. `room` must hold one more row of
  /// `widest_result` floats than a panel has keys.
  void pack(const Source& source, Index panel, float* room) const;

  const float* key_scales() const { return memory_; }
  const float* value_scales() const { return memory_ + most_keys_; }
  void multiply_keys(const PackedRows& queries, Index keys, float* sums, Index stride) const;
  void multiply_values(const PackedRows& weights, float* sums, Index stride) const;

 private:
  Index key_panels() const { return most_keys_ / matmul_.panel_cols; }
  Index value_panels() const { return ceil_div(head_dim_, matmul_.panel_cols); }
  Index key_panel_floats() const { return matmul_.chunks_for(head_dim_) * matmul_.chunk_words * matmul_.panel_cols; }
  /// A value panel has one spare row, so that the panels do not all start in the same cache set.
  Index value_panel_floats() const { return (most_keys_ / matmul_.values_per_word() + 1) * matmul_.panel_cols; }
  float* keys() const { return memory_ + 2 * most_keys_; }
  float* values() const { return keys() + key_panels() * key_panel_floats(); }

  const Kernels& kernels_;
  const AttentionKernels& attention_;
  const MatmulKernel& matmul_;
  Index head_dim_;
  Index most_keys_;  ///< This is rounded up to whole panels and whole chunks.
  float* memory_ = nullptr;
};

}  // namespace sinew::cpu
