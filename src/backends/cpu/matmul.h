// Packed operands and their cache-blocked product. Linear layers and attention both stand on this.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>

#include "backends/cpu/kernels/kernels.h"

namespace sinew::cpu {

/// Cuts `units` into `parts` runs whose sizes differ by one at most.
struct Split {
  Index units;
  Index parts;

  Index begin(Index part) const { return part * units / parts; }
  Index end(Index part) const { return begin(part + 1); }
};

/// Copies `count` floats to chunks that start `step` apart, and pads the last with zeros.
inline void copy_chunks(const float* in, Index count, float* out, Index step) {
  for (; count >= kChunk; count -= kChunk, in += kChunk, out += step) std::memcpy(out, in, kChunk * sizeof(float));
  if (count > 0) std::fill(std::copy_n(in, count, out), out + kChunk, 0.0F);
}

/// The left operand, as [block of K][tile][chunk][row of the tile][kChunk]: the order in which it is read.
class PackedRows {
 public:
  PackedRows(const Kernels& kernels, Index rows, Index depth, float* data)
      : kernels_(kernels), rows_(rows), depth_(depth), data_(data) {}

  static Index floats_for(const Kernels& kernels, Index rows, Index depth) {
    return round_up(rows, kernels.tile_rows) * round_up(depth, kChunk);
  }

  Index rows() const { return rows_; }
  Index padded_depth() const { return round_up(depth_, kChunk); }
  Index tiles() const { return ceil_div(rows_, kernels_.tile_rows); }
  Index block_depth(Index k) const { return std::min(kernels_.block_depth, padded_depth() - k); }

  /// A tile's part of the block of K that starts at `k`.
  float* block(Index tile, Index k) const { return data_ + (k * tiles() + tile * block_depth(k)) * kernels_.tile_rows; }

  void set_row(Index row, const float* values) const;

 private:
  const Kernels& kernels_;
  Index rows_;
  Index depth_;
  float* data_;
};

/// `panel_cols` columns of the right operand, as 32-bit words in the order [word along K][column]. A word is one
/// float32, or two 16-bit values.
struct Panel {
  const std::byte* data;
  DType dtype;
};

/// Writes a column of a panel from `bytes` of source, and pads it with zeros to `words`.
void set_panel_column(const Kernels& kernels, std::byte* panel, Index column, Index words, const void* source,
                      Index bytes);

/// The floats of scratch that `multiply` widens a panel into.
inline Index widening_floats(const Kernels& kernels) { return kernels.block_depth * kernels.panel_cols; }

/// c = the tiles [first_tile, end_tile) of a, times the panels side by side. `c` and its stride are vector-aligned.
void multiply(const Kernels& kernels, const PackedRows& a, Index first_tile, Index end_tile,
              std::span<const Panel> panels, float* c, Index c_stride, float* widened);

}  // namespace sinew::cpu
