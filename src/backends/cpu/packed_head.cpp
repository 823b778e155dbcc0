#include "backends/cpu/packed_head.h"

#include <array>

namespace sinew::cpu {
namespace {

constexpr Index kWidestPanel = 32;

void multiply_panels(const PackedRows& a, const float* packed, Index panel_floats, Index panels, float* sums,
                     Index stride) {
  std::array<Panel, 16> list{};
  for (Index first = 0; first < panels; first += std::ssize(list)) {
    const Index count = std::min(std::ssize(list), panels - first);
    for (Index p = 0; p < count; ++p) {
      list[p] = {reinterpret_cast<const std::byte*>(packed + (first + p) * panel_floats), DType::f32};
    }
    multiply(a, {0, a.tiles()}, std::span(list).first(count), sums + first * a.matmul().panel_cols, stride, nullptr);
  }
}

}  // namespace

PackedHead::PackedHead(const Kernels& kernels, const AttentionKernels& attention, Index head_dim, Index most_keys)
    : kernels_(kernels),
      attention_(attention),
      matmul_(attention.matmul),
      head_dim_(head_dim),
      most_keys_(round_up(most_keys, kWidestPanel)) {}

PackedHead PackedHead::at(float* memory) const {
  PackedHead placed = *this;
  placed.memory_ = memory;
  return placed;
}

void PackedHead::pack(const Source& source, Index panel, float* room) const {
  const Index cols = matmul_.panel_cols;
  const Index first = panel * cols;
  const Index count = std::min(cols, source.count - first);
  if (count <= 0) return;
  const bool is_last = first + count == source.count;
  const Index pitch = value_panels() * cols;
  std::array<const float*, kWidestPanel> rows{};
  const auto convert_rows = [&](std::span<const Matrix> segments, auto* convert, float* scales) {
    Words words{};
    for (Index i = 0; i < count; ++i) {
      const float* row = joined_row(segments, {source.sample, first + i}) + source.head * head_dim_;
      prefetch(row + cols * segments[0].cols, head_dim_);
      words = convert(row, head_dim_, room + i * pitch);
      rows[i] = words.data;
      scales[first + i] = words.scale;
    }
    if (is_last) std::fill(scales + source.count, scales + round_up(source.count, kWidestPanel), 0.0F);
    return words.count;
  };

  if (!source.keys.empty()) {
    const Index words = convert_rows(source.keys, attention_.convert_key, memory_);
    kernels_.rows_to_columns(rows.data(), std::min(words, key_panel_floats() / cols),
                             keys() + panel * key_panel_floats());
  }
  if (source.values.empty()) return;
  convert_rows(source.values, attention_.convert_value, memory_ + most_keys_);
  for (Index i = 0, per_word = matmul_.values_per_word(); i < cols; i += per_word) {
    kernels_.row_to_panels(attention_.join_values(&rows[i], head_dim_, room + cols * pitch), head_dim_,
                           values() + (first + i) / per_word * cols, value_panel_floats());
  }
}

void PackedHead::multiply_keys(const PackedRows& queries, Index keys, float* sums, Index stride) const {
  multiply_panels(queries, this->keys(), key_panel_floats(), ceil_div(keys, matmul_.panel_cols), sums, stride);
}

void PackedHead::multiply_values(const PackedRows& weights, float* sums, Index stride) const {
  multiply_panels(weights, values(), value_panel_floats(), value_panels(), sums, stride);
}

}  // namespace sinew::cpu
