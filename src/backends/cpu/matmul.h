// The cache-blocked matmul and its packed operands, which linear layers and attention both use.
#pragma once

#include <algorithm>
#include <span>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/tasks.h"

namespace sinew::cpu {

/// Describes several operands of one shape, and the rows that are copied into them, as evenly spaced in memory.
struct Repeats {
  Index count = 1;
  Index source_step = 0;
  Index step = 0;
};

/// The left operand, as [block of K][tile][chunk][row of the tile][word]: the order in which it is read. It may be the
/// sum of several terms, which lie one after another.
class PackedRows {
 public:
  PackedRows(const MatmulKernel& matmul, Index rows, Index depth, float* data, Index terms = 1)
      : matmul_(matmul),
        rows_(rows),
        depth_(depth),
        chunks_(matmul.chunks_for(depth)),
        tiles_(ceil_div(rows, matmul.tile_rows)),
        terms_(terms),
        data_(data) {}

  static Index floats_for(const MatmulKernel& matmul, Index rows, Index depth) {
    return round_up(rows, matmul.tile_rows) * matmul.chunks_for(depth) * matmul.chunk_stride;
  }

  const MatmulKernel& matmul() const { return matmul_; }
  Index rows() const { return rows_; }
  Index chunks() const { return chunks_; }
  Index terms() const { return terms_; }
  /// Returns rows of the same shape that lie this many floats further on.
  PackedRows moved_by(Index floats) const {
    PackedRows moved = *this;
    moved.data_ += floats;
    return moved;
  }
  Index term_floats() const { return tiles_ * matmul_.tile_rows * chunks_ * matmul_.chunk_stride; }
  Index tiles() const { return tiles_; }
  Index block_chunks(Index first) const { return std::min(matmul_.block_chunks, chunks_ - first); }

  /// Returns a tile's part of the block of K that starts at the chunk `first`.
  float* block(Index tile, Index first) const {
    return data_ + (first * tiles() + tile * block_chunks(first)) * matmul_.tile_rows * matmul_.chunk_stride;
  }

  void set_row(Index row, const float* words, Repeats repeats = {}) const;

  /// Lists where the pieces of a tile's first row lie, as ScoreTile describes.
  void list_pieces(Index tile, float** pieces) const;

  /// Writes one row in parts. Each part but the last must be a whole number of chunks.
  class RowWriter {
   public:
    RowWriter(const PackedRows& rows, Index row);
    void append(const float* words, Index count);

   private:
    const PackedRows& rows_;
    Index tile_;
    Index offset_;
    Index next_chunk_ = 0;  ///< The next block of K starts at this chunk.
    Index room_ = 0;        ///< The current block has room for this many more words.
    float* out_ = nullptr;
  };

 private:
  const MatmulKernel& matmul_;
  Index rows_;
  Index depth_;
  Index chunks_;
  Index tiles_;
  Index terms_;
  float* data_;
};

/// A panel is `panel_cols` columns of the right operand. PanelArgs describes its layout.
struct Panel {
  const std::byte* data;
  DType dtype;
  /// If this is set, the caller writes the panel's results there next, so that memory is prefetched.
  const float* result = nullptr;
  Index result_stride = 0;
};

/// Writes a column of a panel from `bytes` of source, and pads it with zeros to `words`.
void set_panel_column(const MatmulKernel& matmul, std::byte* panel, Index column, Index words, const void* source,
                      Index bytes);

/// Returns how many floats of scratch `multiply` needs to convert a 16-bit panel to float32.
inline Index widening_floats(const MatmulKernel& matmul) {
  return matmul.block_chunks * matmul.chunk_words * matmul.panel_cols;
}

/// Multiplies these tiles of `a` by the panels, side by side, into `c`. `c` and its stride must be vector-aligned.
/// If the caller knows which panel it will start with next, `following` is prefetched.
void multiply(const PackedRows& a, Range tiles, std::span<const Panel> panels, float* c, Index c_stride, float* widened,
              const Panel* following = nullptr);

}  // namespace sinew::cpu
