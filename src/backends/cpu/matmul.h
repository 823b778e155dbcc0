// Packed operands and their cache-blocked product. Linear layers and attention both stand on this.
#pragma once

#include <algorithm>
#include <span>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/tasks.h"

namespace sinew::cpu {

/// The left operand, as [block of K][tile][chunk][row of the tile][word]: the order in which it is read.
class PackedRows {
 public:
  PackedRows(const Product& product, Index rows, Index depth, float* data)
      : product_(product), rows_(rows), depth_(depth), chunks_(product.chunks_for(depth)), data_(data) {}

  static Index floats_for(const Product& product, Index rows, Index depth) {
    return round_up(rows, product.tile_rows) * product.chunks_for(depth) * product.chunk_stride;
  }

  const Product& product() const { return product_; }
  Index rows() const { return rows_; }
  Index chunks() const { return chunks_; }
  Index tiles() const { return ceil_div(rows_, product_.tile_rows); }
  Index block_chunks(Index first) const { return std::min(product_.block_chunks, chunks_ - first); }

  /// A tile's part of the block of K that starts at the chunk `first`.
  float* block(Index tile, Index first) const {
    return data_ + (first * tiles() + tile * block_chunks(first)) * product_.tile_rows * product_.chunk_stride;
  }

  void set_row(Index row, const float* words) const;

 private:
  const Product& product_;
  Index rows_;
  Index depth_;
  Index chunks_;
  float* data_;
};

/// `panel_cols` columns of the right operand. PanelProduct has the layout.
struct Panel {
  const std::byte* data;
  DType dtype;
};

/// Writes a column of a panel from `bytes` of source, and pads it with zeros to `words`.
void set_panel_column(const Product& product, std::byte* panel, Index column, Index words, const void* source,
                      Index bytes);

/// The floats of scratch that `multiply` widens a panel into.
inline Index widening_floats(const Product& product) {
  return product.block_chunks * product.chunk_words * product.panel_cols;
}

/// c = these tiles of a, times the panels side by side. `c` and its stride are vector-aligned.
void multiply(const PackedRows& a, Range tiles, std::span<const Panel> panels, float* c, Index c_stride,
              float* widened);

}  // namespace sinew::cpu
