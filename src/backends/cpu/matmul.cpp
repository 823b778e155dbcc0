#include "backends/cpu/matmul.h"

#include <cstdint>

namespace sinew::cpu {

void PackedRows::set_row(Index row, const float* values) const {
  const Index tile = row / kernels_.tile_rows;
  const Index offset = row % kernels_.tile_rows * kChunk;
  for (Index k = 0; k < depth_; k += kernels_.block_depth) {
    copy_chunks(values + k, std::min(kernels_.block_depth, depth_ - k), block(tile, k) + offset,
                kernels_.tile_rows * kChunk);
  }
}

void set_panel_column(const Kernels& kernels, std::byte* panel, Index column, Index words, const void* source,
                      Index bytes) {
  constexpr Index kWord = sizeof(std::uint32_t);
  const auto* in = static_cast<const std::byte*>(source);
  std::byte* out = panel + column * kWord;
  const Index step = kernels.panel_cols * kWord;
  const Index whole = bytes / kWord;
  for (Index i = 0; i < whole; ++i) std::memcpy(out + i * step, in + i * kWord, kWord);
  for (Index i = whole; i < words; ++i) std::memset(out + i * step, 0, kWord);
  if (bytes % kWord != 0) std::memcpy(out + whole * step, in + whole * kWord, bytes % kWord);
}

void multiply(const Kernels& kernels, const PackedRows& a, Index first_tile, Index end_tile,
              std::span<const Panel> panels, float* c, Index c_stride, float* widened) {
  const Index rows = std::min(a.rows(), end_tile * kernels.tile_rows) - first_tile * kernels.tile_rows;
  const auto block_of = [&](const Panel& panel, Index k) {
    const Index row_bytes = kernels.panel_cols * (panel.dtype == DType::f32 ? 4 : 2);
    return std::span(panel.data + k * row_bytes, a.block_depth(k) * row_bytes);
  };

  // A block of a stays in L2 for all the panels, and a block of a panel in L1 for all the tiles.
  for (Index k = 0; k < a.padded_depth(); k += kernels.block_depth) {
    const Index depth = a.block_depth(k);
    for (Index p = 0; p < std::ssize(panels); ++p) {
      const auto upcoming = p + 1 < std::ssize(panels) ? block_of(panels[p + 1], k) : block_of(panels[0], k + depth);
      kernels.multiply({.a = a.block(first_tile, k),
                        .b = block_of(panels[p], k).data(),
                        .dtype = panels[p].dtype,
                        .widened = widened,
                        .c = c + p * kernels.panel_cols,
                        .c_stride = c_stride,
                        .rows = rows,
                        .depth = depth,
                        .accumulate = k > 0,
                        .upcoming = upcoming.data(),
                        .upcoming_bytes = std::ssize(upcoming)});
    }
  }
}

}  // namespace sinew::cpu
