#include "backends/cpu/winograd.h"

#include <array>

#include "backends/cpu/windows.h"

namespace sinew::cpu {
namespace {

/// With fewer channels, the transforms would cost about as much as they save.
constexpr Index kFewestChannels = 16;
constexpr Index kFewestNarrowChannels = 64;
/// With more channels, an int8 layer would lose its gain to reading weights that are 3.6 times as large. That
/// does not hold where int8 is slowed by its narrow sums.
constexpr Index kMostInt8Channels = 256;
/// A task takes this many squares of results, and works through its columns in groups. The points and the sums of a
/// group then stay in an L2 cache, or nearly so.
constexpr Index kTaskSquares = 48;
constexpr Index kGroupCols = 64;
// With strides that are powers of two, the points would share a cache set.
constexpr Index kGroupStride = kGroupCols + 16;
constexpr Index kPointSums = kTaskSquares * kGroupStride + 16;

/// Turns weights of the shape [outputs, (y, x, channel)] into [outputs, (point, channel rounded up)]. In int16, all
/// points of an output then share one scale.
Tensor weights_to_points(const Tensor& weights, Index outputs, Index padded_channels) {
  const Index channels = weights.count() / outputs / 9;
  const Dims dims = {outputs, kWinogradPoints * padded_channels};
  const auto transform = [=] {
    const auto to_points = [](float a, float b, float c) { return std::array{a, (a + b + c) / 2, (a - b + c) / 2, c}; };
    const Tensor stored = weights.loaded();
    const Buffer buffer(dims[0] * dims[1] * Index{sizeof(float)});
    std::vector<float> taps(9 * channels);
    for (Index output = 0; output < outputs; ++output) {
      stored.read(output * 9 * channels, 9 * channels, taps.data());
      for (Index channel = 0; channel < channels; ++channel) {
        const auto row = [&](Index y) {
          const float* const first = &taps[3 * y * channels + channel];
          return to_points(first[0], first[channels], first[2 * channels]);
        };
        const std::array rows = {row(0), row(1), row(2)};
        float* const out = reinterpret_cast<float*>(buffer.data()) + output * dims[1] + channel;
        for (Index x = 0; x < 4; ++x) {
          const std::array column = to_points(rows[0][x], rows[1][x], rows[2][x]);
          for (Index y = 0; y < 4; ++y) out[(4 * y + x) * padded_channels] = column[y];
        }
      }
    }
    stored.evict();
    return Tensor(DType::f32, dims, buffer);
  };
  return Tensor::deferred(DType::f32, dims, transform, [weights] { return "points of " + weights.fingerprint(); });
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
        residual_(binder.matrix(node.inputs[4]).data),
        out_(binder.matrix(node.outputs[0])),
        padded_channels_(matmul_.chunks_for(in_.cols) * matmul_.chunk_words * matmul_.values_per_word()),
        weights_(
            binder.pack(weights_to_points(binder.graph().values[node.inputs[1]].constant, out_.cols, padded_channels_),
                        matmul_.precision, padded_channels_)),
        row_floats_(aligned_floats(in_.cols) + in_.cols / 256 * 16),
        point_floats_(PackedRows::floats_for(matmul_, kTaskSquares, in_.cols) + 16) {
    binder.reserve_scratch(0, kWinogradPoints * (kPointSums + point_floats_ + 2 * row_floats_) + row_floats_);
    const Index point_bytes = padded_channels_ / matmul_.values_per_word() * matmul_.panel_cols * Index{sizeof(float)};
    for (Index point = 0; point < kWinogradPoints; ++point) {
      for (const Panel& panel : weights_.weights[0].panels) {
        panels_[point].push_back({panel.data + point * point_bytes, panel.dtype});
      }
    }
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
  using Places = decltype(SquareArgs::places);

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
  Places locate(const Square& square, const float* zeros, std::array<const float*, kWinogradPoints>& pixels) const {
    const auto& [sample, windows, top, left] = square;
    for (Index i = 0; i < kWinogradPoints; ++i) {
      const Index pixel = windows.pixel_at(top - 1 + i / 4, left - 1 + i % 4);
      pixels[i] = pixel != Windows::kOutside ? in_.data + pixel * in_.cols : zeros;
    }
    Places places{};
    for (Index i = 0; i < 4; ++i) {
      const Index x = left + i % 2;
      const Index row = (top + i / 2) * windows.pitch() + x;
      places[i] = x < windows.pitch() && row < out_.rows->count(sample) ? out_[{sample, row}] - out_.data : -1;
    }
    return places;
  }

  /// Converts all the rows of a square's points at once, with the zeros between them.
  Words narrowed(const float* points, float* room) const {
    const Index count = kWinogradPoints * row_floats_;
    if (matmul_.precision == Precision::f32) return {points, count};
    if (matmul_.precision == Precision::int16) return runtime_.kernels.narrow_to_int16(points, count, room);
    runtime_.kernels.narrow_to_bf16(points, count, room);
    return {room, count / 2};
  }

  void compute(Range squares, Range groups, float* const sums) const {
    float* const packed = sums + kWinogradPoints * kPointSums;
    float* const room = packed + kWinogradPoints * point_floats_;
    float* const points = room + kWinogradPoints * row_floats_;
    float* const zeros = points + kWinogradPoints * row_floats_;
    std::fill(points, zeros + in_.cols, 0.0F);
    const PackedRows first_point(matmul_, squares.size(), in_.cols, packed);

    const float* const factors = is_integer(matmul_.precision) ? weights_.factors : nullptr;
    std::array<Places, kTaskSquares> places{};
    std::array<float, kTaskSquares> scales{};
    Square square = square_at(squares.begin);
    for (Index i = 0; i < squares.size(); ++i, square.left += 2) {
      // Finding a square takes several divisions, so that is done once for each row of them.
      if (square.left >= square.windows.pitch()) square = square_at(squares.begin + i);
      std::array<const float*, kWinogradPoints> pixels{};
      places[i] = locate(square, zeros, pixels);
      for (Index y = 0; y < 4; ++y) prefetch(pixels[4 * y + 3] + 3 * in_.cols, 2 * std::min(in_.cols, kGroupCols));
      runtime_.kernels.to_points(pixels.data(), factors, in_.cols, points, row_floats_);
      const Words words = narrowed(points, room);
      first_point.set_row(i, words.data, {kWinogradPoints, words.count / kWinogradPoints, point_floats_});
      scales[i] = words.scale;
    }

    for (Index col = groups.begin * kGroupCols; col < std::min(out_.cols, groups.end * kGroupCols); col += kGroupCols) {
      const Index cols = std::min(kGroupCols, out_.cols - col);
      const Index first = col / matmul_.panel_cols;
      for (Index point = 0; point < kWinogradPoints; ++point) {
        multiply(first_point.moved_by(point * point_floats_), {0, first_point.tiles()},
                 std::span(panels_[point]).subspan(first, ceil_div(cols, matmul_.panel_cols)),
                 sums + point * kPointSums, kGroupStride, nullptr,
                 point + 1 < kWinogradPoints ? &panels_[point + 1][first] : nullptr);
      }
      const auto from_col = [col](const float* row) { return row != nullptr ? row + col : nullptr; };
      SquareArgs args{.activation = op_.activation,
                      .step = kPointSums,
                      .bias = from_col(bias_),
                      .scales = is_integer(matmul_.precision) ? weights_.weights[0].scales + col : nullptr,
                      .cols = cols,
                      .out = out_.data + col,
                      .residual = from_col(residual_)};
      for (Index i = 0; i < squares.size(); ++i) {
        args.sums = sums + i * kGroupStride;
        args.scale = scales[i];
        args.places = places[i];
        runtime_.kernels.from_points(args);
      }
    }
  }

  const Runtime& runtime_;
  const MatmulKernel& matmul_;
  graph::op::Convolution op_;
  Matrix in_;
  const float* bias_;
  Matrix image_size_;
  const float* residual_;
  Matrix out_;
  Index padded_channels_;  ///< Each point's weights fill whole chunks.
  PackedWeights weights_;
  std::array<std::vector<Panel>, kWinogradPoints> panels_;
  Index row_floats_;  ///< Long rows of points have a gap between them, or they would share a cache set.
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
  if (kernels.splits_f32 || channels < kFewestNarrowChannels) return std::nullopt;
  if (op->precision == Precision::int8 && channels > kMostInt8Channels && !kernels.int8.has_narrow_sums()) {
    return std::nullopt;
  }
  const MatmulKernel& narrow = op->precision == Precision::int8 ? kernels.fast_attention.matmul : kernels.bf16;
  return narrow.beats_f32 ? std::optional(narrow.precision) : std::nullopt;
}

Step bind_winograd(Binder& binder, const graph::Node& node, Precision precision) {
  return WinogradStep(binder, node, precision);
}

}  // namespace sinew::cpu
