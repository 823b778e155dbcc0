// Matmuls of a few rows, with the norm before them or the residual sum after them. They are bound by reading the
// weights, so a block's warps split the depth, which keeps many loads in flight.
#include "backends/torch/module/cuda/tiles.h"

namespace sinew::aten::cuda {
namespace {

/// One block's part of x * weight^T. kCount is the number of values that one load may take.
template <class Number, int kCount, int kRowTiles, int kColumnTiles>
struct Product {
  static constexpr int kRows = kRowTiles * kTileRows;
  static constexpr int kColumns = kColumnTiles * kTileColumns;

  /// `read_x(row, first)` and `weight_row(column)` count from the block's first row and column.
  template <int kUnroll, class ReadX, class WeightRow>
  __device__ void multiply(int depth, const ReadX& read_x, const WeightRow& weight_row) {
#pragma unroll kUnroll
    for (int start = lane.warp * kTileDepth; start < depth; start += kWarps * kTileDepth) {
      const int first = start + lane.in_group * kSlice;
      Slice<Number> weights[kColumnTiles];
#pragma unroll
      for (int c = 0; c < kColumnTiles; ++c) {
        weights[c] = slice_of<kCount>(weight_row(c * kTileColumns + lane.group), first, depth);
      }
#pragma unroll
      for (int r = 0; r < kRowTiles; ++r) {
        const Slice<Number> upper = read_x(r * kTileRows + lane.group, first);
        const Slice<Number> lower = read_x(r * kTileRows + lane.group + 8, first);
        multiply_add<Number>(sums[r], upper, lower, weights);
      }
    }
  }

  /// Adds up the warps' sums, and calls `finish(row, column, sum_at)` for the first `columns` of each row.
  /// `sum_at(column)` returns any sum of that row.
  template <class Finish>
  __device__ void reduce(int columns, const Finish& finish) const {
    // Eight more columns put the rows of a store into different banks.
    __shared__ Floats<2> of_warps[kWarps][kTileRows][kColumns / 2 + 4];
#pragma unroll
    for (int r = 0; r < kRowTiles; ++r) {
      if (r > 0) __syncthreads();
#pragma unroll
      for (int c = 0; c < kColumnTiles; ++c) {
        const int pair = c * kTileColumns / 2 + lane.in_group;
        of_warps[lane.warp][lane.group][pair] = {{sums[r][c].at[0], sums[r][c].at[1]}};
        of_warps[lane.warp][lane.group + 8][pair] = {{sums[r][c].at[2], sums[r][c].at[3]}};
      }
      __syncthreads();
      for (int i = lane.thread; i < kTileRows * columns; i += kThreads) {
        finish(r * kTileRows + i / columns, i % columns, [&](int column) {
          float total = 0;
          for (const auto& of_warp : of_warps) total += of_warp[i / columns][column / 2].at[column % 2];
          return total;
        });
      }
    }
  }

  Lane lane;
  Floats<4> sums[kRowTiles][kColumnTiles] = {};
};

/// The result is as narrow as the residual stream, so its tiles are small enough to fill the GPU.
template <class Number, int kCount>
using NarrowProduct = Product<Number, kCount, 1, 4>;
/// Every block normalises its own rows, so large tiles repeat less of that work. With float32 or unaligned operands,
/// they would not fit into the registers.
template <class Number, int kCount>
using WideProduct = std::conditional_t<kCount == kSlice && sizeof(Number) == 2, Product<Number, kCount, 2, 8>,
                                       NarrowProduct<Number, kCount>>;

template <class Number, int kCount>
__global__ void __launch_bounds__(kThreads, 1) linear_add(const LinearAdd l) {
  NarrowProduct<Number, kCount> product;
  const int first_row = static_cast<int>(blockIdx.x) * product.kRows;
  const int first_column = static_cast<int>(blockIdx.y) * product.kColumns;
  // Rows and columns past the end repeat the last one, and are not stored.
  product.template multiply<kCount == 1 ? 1 : 8 / sizeof(Number)>(
      l.depth,
      [&](int row, int first) {
        return slice_of<kCount>(row_of<Number>(l.x, min(first_row + row, l.rows - 1)), first, l.depth);
      },
      [&](int column) { return row_of<Number>(l.weight, min(first_column + column, l.width - 1)); });
  product.reduce(product.kColumns, [&](int own_row, int own_column, const auto& sum_at) {
    const int row = first_row + own_row;
    const int column = first_column + own_column;
    if (row >= l.rows || column >= l.width) return;
    const Fetched<1> bias(l.bias, 0, column);
    const Fetched<1> gate(l.gate, row, column, 1);
    const Fetched<1> residual(l.residual, row, column);
    const float y = sum_at(own_column) + bias.read().at[0];
    store<1>(l.sum, row, column, {{residual.read().at[0] + y * gate.read().at[0]}});
  });
}

/// Returns a row's mean and its norm's factor. `kLanes` neighbouring threads share the row.
template <int kCount, int kLanes>
__device__ Floats<2> row_statistics(const NormLinear& l, float* row) {
  const auto mean_of = [&](const auto& term) {
    float total = 0;
    constexpr int kAtOnce = 8;
    constexpr int kStep = kLanes * kCount;
    for (int first = static_cast<int>(threadIdx.x) % kLanes * kCount; first < l.depth; first += kAtOnce * kStep) {
      // A pack past the end reads the last one and is not counted, so that no branch separates the loads.
      Floats<kCount> packs[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) packs[i] = pack_at<kCount>(row + min(first + i * kStep, l.depth - kCount));
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        float own = 0;
        for (const float value : packs[i].at) own += term(value);
        total += first + i * kStep < l.depth ? own : 0;
      }
    }
    return sum_over<kLanes>(total) / static_cast<float>(l.depth);
  };
  const float mean = l.centres ? mean_of([](float x) { return x; }) : 0;
  return {{mean, norm_factor(mean_of([=](float x) { return (x - mean) * (x - mean); }), l.epsilon)}};
}

template <class Number, int kCount>
__global__ void __launch_bounds__(kThreads, 1) norm_linear(const NormLinear l) {
  using Wide = WideProduct<Number, kCount>;
  constexpr int kLanes = kThreads / Wide::kRows;
  Wide product;
  // A gated block has half as many results. Its first weights are the gates', and the others are those they multiply.
  const int columns = l.is_gated ? Wide::kColumns / 2 : Wide::kColumns;
  const int first_row = static_cast<int>(blockIdx.x) * Wide::kRows;
  const int first_column = static_cast<int>(blockIdx.y) * columns;
  const auto x_row = [&](int row) { return row_of<float>(l.x, min(first_row + row, l.rows - 1)); };
  const auto weight_index = [&](int column) {
    return column < columns ? min(first_column + column, l.width - 1)
                            : min(first_column + column - columns, l.width - 1) + l.width;
  };

  __shared__ Floats<2> statistics[Wide::kRows];
  const int thread = product.lane.thread;
  const Floats<2> own = row_statistics<kCount, kLanes>(l, x_row(thread / kLanes));
  if (thread % kLanes == 0) statistics[thread / kLanes] = own;
  __syncthreads();

  const auto normalised = [&](int row, int first) {
    return gather<Number, kSlice, kCount>(first, [&](int column) {
      // The weights are zero past the end, so any column serves there, and the loads need no branch.
      column = min(column, l.depth - kCount);
      const Floats<kCount> x = pack_at<kCount>(x_row(row) + column);
      const Floats<kCount> scale = pack_at<kCount>(row_of<float>(l.scale, 0) + column);
      Floats<kCount> out = {};
      if (l.shift.data != nullptr) out = pack_at<kCount>(row_of<float>(l.shift, 0) + column);
      for (int i = 0; i < kCount; ++i) {
        out.at[i] += (x.at[i] - statistics[row].at[0]) * statistics[row].at[1] * scale.at[i];
      }
      return converted<Number>(out);
    });
  };
  product.template multiply<1>(l.depth, normalised,
                               [&](int column) { return row_of<Number>(l.weight, weight_index(column)); });
  product.reduce(columns, [&](int row, int column, const auto& sum_at) {
    if (first_row + row >= l.rows || first_column + column >= l.width) return;
    const auto biased = [&](int at) { return sum_at(at) + Fetched<1>(l.bias, 0, weight_index(at)).read().at[0]; };
    const float out = apply_curve<1>(l.curve, {{biased(column)}}).at[0] * (l.is_gated ? biased(column + columns) : 1);
    row_of<Number>(l.out, first_row + row)[first_column + column] = static_cast<Number>(out);
  });
}

template <class Tile, class Linear>
const char* start_tiles(void (*kernel)(Linear), const Launch& on, int weight_rows, const Linear& l) {
  const dim3 blocks(count_groups(l.rows, Tile::kRows), count_groups(weight_rows, Tile::kColumns), on.batch);
  return start(kernel, on.stream, blocks, kThreads, l);
}

}  // namespace

const char* launch(const Launch& on, const LinearAdd& l) {
  return with_variant(l.weight.type, is_packed(kSlice, l.depth, {l.x, l.weight}), [&](auto number, auto count) {
    using Number = decltype(number);
    constexpr int kCount = decltype(count)::value;
    return start_tiles<NarrowProduct<Number, kCount>>(linear_add<Number, kCount>, on, l.width, l);
  });
}

const char* launch(const Launch& on, const NormLinear& l) {
  const bool is_aligned = is_packed(kSlice, l.depth, {l.x, l.scale, l.shift, l.weight});
  return with_variant(l.weight.type, is_aligned, [&](auto number, auto count) {
    using Number = decltype(number);
    constexpr int kCount = decltype(count)::value;
    return start_tiles<WideProduct<Number, kCount>>(norm_linear<Number, kCount>, on, (l.is_gated ? 2 : 1) * l.width, l);
  });
}

}  // namespace sinew::aten::cuda
