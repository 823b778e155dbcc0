#include "backends/cpu/matmul.h"

#include <cstdint>
#include <cstring>

namespace sinew::cpu {

void PackedRows::set_row(Index row, const float* words, Repeats repeats) const {
  // An int8 row is already padded.
  const Index count = matmul_.precision == Precision::int8
                          ? chunks_ * matmul_.chunk_words
                          : (matmul_.precision == Precision::f32 ? depth_ : ceil_div(depth_, 2));
  const Index step = matmul_.tile_rows * matmul_.chunk_stride;
  for (Index chunk = 0; chunk < chunks_; chunk += matmul_.block_chunks) {
    float* const out = block(row / matmul_.tile_rows, chunk) + row % matmul_.tile_rows * matmul_.chunk_stride;
    const Index first = chunk * matmul_.chunk_words;
    const Index taken = std::min(count - first, matmul_.block_chunks * matmul_.chunk_words);
    for (Index i = 0; i < repeats.count; ++i) {
      matmul_.spread(words + i * repeats.source_step + first, taken, out + i * repeats.step, step);
    }
  }
}

void PackedRows::list_pieces(Index tile, float** pieces) const {
  const Index step = matmul_.tile_rows * matmul_.chunk_stride;
  for (Index first = 0; first < chunks_; first += matmul_.block_chunks) {
    float* chunk = block(tile, first);
    for (Index left = block_chunks(first); left > 0; --left, chunk += step) {
      for (Index word = 0; word < matmul_.chunk_words; word += kPieceWords) *pieces++ = chunk + word;
    }
  }
  *pieces = pieces[-1];
}

PackedRows::RowWriter::RowWriter(const PackedRows& rows, Index row)
    : rows_(rows),
      tile_(row / rows.matmul_.tile_rows),
      offset_(row % rows.matmul_.tile_rows * rows.matmul_.chunk_stride) {}

void PackedRows::RowWriter::append(const float* words, Index count) {
  const MatmulKernel& matmul = rows_.matmul_;
  const Index step = matmul.tile_rows * matmul.chunk_stride;
  while (count > 0) {
    if (room_ == 0) {
      out_ = rows_.block(tile_, next_chunk_) + offset_;
      room_ = matmul.block_chunks * matmul.chunk_words;
      next_chunk_ += matmul.block_chunks;
    }
    const Index taken = std::min(count, room_);
    out_ = matmul.spread(words, taken, out_, step);
    words += taken;
    count -= taken;
    room_ -= taken;
  }
}

void set_panel_column(const MatmulKernel& matmul, std::byte* panel, Index column, Index words, const void* source,
                      Index bytes) {
  constexpr Index kWord = sizeof(std::uint32_t);
  const auto* in = static_cast<const std::byte*>(source);
  std::byte* out = panel + column * kWord;
  const Index step = matmul.panel_cols * kWord;
  const Index whole = bytes / kWord;
  for (Index i = 0; i < whole; ++i) std::memcpy(out + i * step, in + i * kWord, kWord);
  for (Index i = whole; i < words; ++i) std::memset(out + i * step, 0, kWord);
  if (bytes % kWord != 0) std::memcpy(out + whole * step, in + whole * kWord, bytes % kWord);
}

void multiply(const PackedRows& a, Range tiles, std::span<const Panel> panels, float* c, Index c_stride, float* widened,
              const Panel* following) {
  const MatmulKernel& matmul = a.matmul();
  const Index rows = std::min(a.rows(), tiles.end * matmul.tile_rows) - tiles.begin * matmul.tile_rows;
  const auto block_of = [&](const Panel& panel, Index chunk) {
    const Index chunk_bytes = matmul.chunk_words * matmul.panel_cols * (panel.dtype == DType::f32 ? 4 : 2);
    return std::span(panel.data + chunk * chunk_bytes, a.block_chunks(chunk) * chunk_bytes);
  };

  const ConfiguredRegisters registers(matmul);
  // A block of `a` stays in L2 across all panels, and a block of one panel stays in L1 across all tiles.
  for (Index chunk = 0; chunk < a.chunks(); chunk += matmul.block_chunks) {
    const Index chunks = a.block_chunks(chunk);
    const float* const block = a.block(tiles.begin, chunk);
    for (Index p = 0; p < std::ssize(panels); ++p) {
      auto upcoming = p + 1 < std::ssize(panels) ? block_of(panels[p + 1], chunk) : block_of(panels[0], chunk + chunks);
      if (upcoming.empty() && following != nullptr) upcoming = block_of(*following, 0);
      for (Index term = 0; term < a.terms(); ++term) {
        matmul.multiply({.a = block + term * a.term_floats(),
                         .b = block_of(panels[p], chunk).data(),
                         .dtype = panels[p].dtype,
                         .widened = widened,
                         .c = c + p * matmul.panel_cols,
                         .c_stride = c_stride,
                         .rows = rows,
                         .chunks = chunks,
                         .accumulate = chunk + term > 0,
                         .upcoming = upcoming.data(),
                         .upcoming_bytes = term == 0 ? std::ssize(upcoming) : 0,
                         .result = chunk + chunks == a.chunks() ? panels[p].result : nullptr,
                         .result_stride = panels[p].result_stride});
      }
    }
  }
}

}  // namespace sinew::cpu
