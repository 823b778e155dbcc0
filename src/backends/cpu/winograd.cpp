#include "backends/cpu/winograd.h"

#include <array>

#include "backends/cpu/windows.h"

namespace sinew::cpu {
namespace {

/// With fewer channels, the transforms would cost about as much as they save.
constexpr Index kFewestChannels = 16;
constexpr Index kFewestBf16Channels = 64;
/// With more channels, an int8 layer would lose its gain to reading weights that are 3.6 times as large.
constexpr Index kMostInt8Channels = 256;
/// A task takes this many squares of results, and works through its columns in groups. The points and the sums of a
/// group then stay in an L2 cache, or nearly so.
constexpr Index kTaskSquares = 48;
constexpr Index kGroupCols = 64;
// With strides that are powers of two, the points would share a cache set.
constexpr Index kGroupStride = kGroupCols + 16;
constexpr Index kPointSums = kTaskSquares * kGroupStride + 16;

/// Turns weights of the shape [outputs, (y, x, channel)] into [(point, outputs rounded up), channel].
Tensor weights_to_points(const Tensor& weights, Index outputs, Index padded_outputs) {
  const Index channels = weights.count() / outputs / 9;
  const Dims dims = {kWinogradPoints * padded_outputs, channels};
  const auto transform = [=] {
    const auto to_points = [](float a, float b, float c) { return std::array{a, (a + b + c) / 2, (a - b + c) / 2, c}; };
    const Tensor stored = weights.loaded();
    const Buffer buffer(dims[0] * channels * Index{sizeof(float)});
    std::vector<float> taps(9 * channels);
    for (Index output = 0; output < outputs; ++output) {
      stored.read(output * 9 * channels, 9 * channels, taps.data());
      for (Index channel = 0; channel < channels; ++channel) {
        const auto row = [&](Index y) {
          const float* const first = &taps[3 * y * channels + channel];
          return to_points(first[0], first[channels], first[2 * channels]);
        };
        const std::array rows = {row(0), row(1), row(2)};
        float* const out = reinterpret_cast<float*>(buffer.data()) + output * channels + channel;
        for (Index x = 0; x < 4; ++x) {
          const std::array column = to_points(rows[0][x], rows[1][x], rows[2][x]);
          for (Index y = 0; y < 4; ++y) out[(4 * y + x) * padded_outputs * channels] = column[y];
        }
      }
    }
    stored.evict();
    return Tensor(DType::f32, dims, buffer);
  };
  return Tensor::deferred(DType::f32, dims, transform, [weights] { return "winograd " + weights.fingerprint(); });
}

class WinogradStep {
 public:
  WinogradStep(Binder& binder, const graph::Node& node, Precision precision)
      : runtime_(binder.runtime()),
        matmul_(runtime_.kernels.matmul(precision)),
        op_(*node.as<graph::op::Convolution>()),
        in_(binder.matrix(node.inputs[0])),
        bias_(binder.matrix(node.inputs[2]).data),
        image_size_(binder.matrix(node.inputs[3])),
        out_(binder.matrix(node.outputs[0])),
        panels_(ceil_div(out_.cols, matmul_.panel_cols)),
        weights_(binder.pack(
            weights_to_points(binder.graph().values[node.inputs[1]].constant, out_.cols, panels_ * matmul_.panel_cols),
            matmul_.precision)),
        row_floats_(aligned_floats(in_.cols) + 16),
        point_floats_(PackedRows::floats_for(matmul_, kTaskSquares, in_.cols) + 16) {
    binder.reserve_scratch(0, kWinogradPoints * (kPointSums + point_floats_ + row_floats_) + row_floats_);
  }

  void operator()() const {
    Index squares = 0;
    for (Index sample = 0; sample < out_.rows->samples(); ++sample) squares += squares_of(sample);
    const Index threads = runtime_.pool->threads();
    const Index tiles = ceil_div(squares, matmul_.tile_rows);
    const Split down{tiles, std::min(tiles, round_up(ceil_div(squares, kTaskSquares), threads))};
    // Columns are split only to keep threads busy, because each task transforms its own pixels.
    const Index groups = ceil_div(out_.cols, kGroupCols);
    const Split across{groups, std::min(groups, ceil_div(threads, down.parts))};
    runtime_.pool->run(down.parts * across.parts, [&](Index task, int thread) {
      const Range own = down[task % down.parts];
      compute({own.begin * matmul_.tile_rows, std::min(squares, own.end * matmul_.tile_rows)},
              across[task / down.parts], runtime_.thread_scratch(thread));
    });
  }

 private:
  using Results = std::array<float*, 4>;

  Windows windows_of(Index sample) const { return {op_.window, in_, image_size_, sample}; }

  Index squares_of(Index sample) const {
    const Index pitch = windows_of(sample).pitch();
    return ceil_div(out_.rows->count(sample), 2 * pitch) * ceil_div(pitch, 2);
  }

  /// The place of a square's top left result.
  struct Square {
    Index sample;
    Windows windows;
    Index top;
    Index left;
  };

  Square square_at(Index index) const {
    Index sample = 0;
    while (sample + 1 < out_.rows->samples() && index >= squares_of(sample)) index -= squares_of(sample++);
    const Windows windows = windows_of(sample);
    const Index across = ceil_div(windows.pitch(), 2);
    return {sample, windows, index / across * 2, index % across * 2};
  }

  /// Finds the pixels that a square reads, and returns where its results go.
  Results locate(const Square& square, const float* zeros, std::array<const float*, kWinogradPoints>& pixels) const {
    const auto& [sample, windows, top, left] = square;
    for (Index i = 0; i < kWinogradPoints; ++i) {
      const Index pixel = windows.pixel_at(top - 1 + i / 4, left - 1 + i % 4);
      pixels[i] = pixel != Windows::kOutside ? in_.data + pixel * in_.cols : zeros;
    }
    Results results{};
    for (Index i = 0; i < 4; ++i) {
      const Index x = left + i % 2;
      const Index row = (top + i / 2) * windows.pitch() + x;
      if (x < windows.pitch() && row < out_.rows->count(sample)) results[i] = out_[{sample, row}];
    }
    return results;
  }

  void compute(Range squares, Range groups, float* const sums) const {
    float* const packed = sums + kWinogradPoints * kPointSums;
    float* const points = packed + kWinogradPoints * point_floats_;
    float* const zeros = points + kWinogradPoints * row_floats_;
    std::fill_n(zeros, in_.cols, 0.0F);
    const PackedRows first_point(matmul_, squares.size(), in_.cols, packed);
    const auto rows_of = [&](Index point) { return first_point.moved_by(point * point_floats_); };

    std::array<Results, kTaskSquares> results{};
    Square square = square_at(squares.begin);
    for (Index i = 0; i < squares.size(); ++i, square.left += 2) {
      // Finding a square takes several divisions, so that is done once for each row of them.
      if (square.left >= square.windows.pitch()) square = square_at(squares.begin + i);
      std::array<const float*, kWinogradPoints> pixels{};
      results[i] = locate(square, zeros, pixels);
      for (Index y = 0; y < 4; ++y) prefetch(pixels[4 * y + 3] + 3 * in_.cols, 2 * std::min(in_.cols, kGroupCols));
      runtime_.kernels.to_points(pixels.data(), in_.cols, points, row_floats_);
      if (matmul_.precision == Precision::bf16) {
        // All the rows are narrowed at once, with the gaps between them, which halves their stride.
        runtime_.kernels.narrow_to_bf16(points, kWinogradPoints * row_floats_, points);
      }
      first_point.set_row(i, points, {kWinogradPoints, row_floats_ / matmul_.values_per_word(), point_floats_});
    }

    for (Index col = groups.begin * kGroupCols; col < std::min(out_.cols, groups.end * kGroupCols); col += kGroupCols) {
      const Index cols = std::min(kGroupCols, out_.cols - col);
      for (Index point = 0; point < kWinogradPoints; ++point) {
        const auto panels =
            std::span(weights_.weights[0].panels)
                .subspan(point * panels_ + col / matmul_.panel_cols, ceil_div(cols, matmul_.panel_cols));
        multiply(rows_of(point), {0, first_point.tiles()}, panels, sums + point * kPointSums, kGroupStride, nullptr);
      }
      for (Index i = 0; i < squares.size(); ++i) {
        Results own = results[i];
        for (float*& result : own) result = result != nullptr ? result + col : nullptr;
        runtime_.kernels.from_points(sums + i * kGroupStride, kPointSums, bias_ != nullptr ? bias_ + col : nullptr,
                                     op_.activation, cols, own.data());
      }
    }
  }

  const Runtime& runtime_;
  const MatmulKernel& matmul_;
  graph::op::Convolution op_;
  Matrix in_;
  const float* bias_;
  Matrix image_size_;
  Matrix out_;
  Index panels_;  ///< Each point has this many panels of weights.
  PackedWeights weights_;
  Index row_floats_;
  Index point_floats_;
};

}  // namespace

std::optional<Precision> winograd_precision(const Kernels& kernels, const graph::Graph& graph,
                                            const graph::Node& node) {
  const auto* op = node.as<graph::op::Convolution>();
  if (op == nullptr || op->window.side != 3 || op->window.stride != 1 || op->window.dilation != 1) return std::nullopt;
  const Index channels = graph.shape(node.inputs[0]).cols;
  if (channels < kFewestChannels) return std::nullopt;
  if (op->precision == Precision::f32) return Precision::f32;
  // Matrix units multiply so fast that the transforms would cost more than they save.
  if (!kernels.bf16.beats_f32 || kernels.splits_f32) return std::nullopt;
  // An odd number of channels would leave half of a word unwritten.
  if (channels < kFewestBf16Channels || channels % 2 != 0) return std::nullopt;
  if (op->precision == Precision::int8 && channels > kMostInt8Channels) return std::nullopt;
  return Precision::bf16;
}

Step bind_winograd(Binder& binder, const graph::Node& node, Precision precision) {
  return WinogradStep(binder, node, precision);
}

}  // namespace sinew::cpu
