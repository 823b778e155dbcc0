// Kernels that work on each row alone, in float32. Row blockIdx.x of the operands is the block's own.
#include "backends/torch/module/cuda/device_code.h"

namespace sinew::aten::cuda {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kWide = 4;

/// Returns the block's sum to every thread. Use each `of_warps` for only one sum, since there is no second barrier.
__device__ float block_sum(float value, float* of_warps) {
  const unsigned lane = threadIdx.x % kWarp;
  value = sum_over<kWarp>(value);
  if (blockDim.x == kWarp) return value;
  if (lane == 0) of_warps[threadIdx.x / kWarp] = value;
  __syncthreads();
  return sum_over<kWarp>(lane < blockDim.x / kWarp ? of_warps[lane] : 0);
}

/// Each block normalises one group of `width` columns. A thread holds kWide values, either as one pack or a block
/// apart.
template <int kCount>
__global__ void __launch_bounds__(kMaxThreads) add_norm(const AddNorm n) {
  const auto row = static_cast<int>(blockIdx.x);
  constexpr int kPacks = kWide / kCount;
  __shared__ float of_warps[2][kMaxThreads / kWarp];
  const int first = static_cast<int>(blockIdx.y) * n.width;
  const auto column_of = [](int pack) { return static_cast<int>(pack * blockDim.x + threadIdx.x) * kCount; };

  Floats<kCount> sums[kPacks];
  float total = 0;
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    if (column_of(p) >= n.width) continue;
    const int column = first + column_of(p);
    sums[p] = load<kCount>(n.x, row, column);
    const Floats<kCount> y = load<kCount>(n.y, row, column);
    const Floats<kCount> gate = load<kCount>(n.gate, row, column, 1);
    for (int i = 0; i < kCount; ++i) total += sums[p].at[i] += y.at[i] * gate.at[i];
    if (n.sum.data != nullptr) store(n.sum, row, column, sums[p]);
  }

  const auto width = static_cast<float>(n.width);
  const float mean = n.centres ? block_sum(total, of_warps[0]) / width : 0;
  float squares = 0;
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    if (column_of(p) >= n.width) continue;
    for (float& value : sums[p].at) {
      value -= mean;
      squares += value * value;
    }
  }
  const float factor = norm_factor(block_sum(squares, of_warps[1]) / width, n.epsilon);

#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    if (column_of(p) >= n.width) continue;
    const Floats<kCount> scale = load<kCount>(n.scale, row, column_of(p));
    Floats<kCount> out = load<kCount>(n.shift, row, column_of(p));
    for (int i = 0; i < kCount; ++i) out.at[i] += sums[p].at[i] * factor * scale.at[i];
    store(n.out, row, first + column_of(p), out);
  }
}

/// Each thread rotates one pack from a head's first half, with the matching pack from its second half.
template <int kCount>
__global__ void rope(const Rope r) {
  const auto row = static_cast<int>(blockIdx.x);
  const int half = r.head_size / 2;
  const int index = static_cast<int>(blockIdx.y * blockDim.x + threadIdx.x) * kCount;
  const int head = index / half;
  if (head >= r.heads + r.key_heads) return;
  const bool is_key = head >= r.heads;
  const Matrix from = is_key ? r.keys : r.x;
  const Matrix to = is_key ? r.key_place : r.out;
  const int in_head = index % half;
  const int column = (is_key ? head - r.heads : head) * r.head_size + in_head;

  const Floats<kCount> halves[] = {load<kCount>(from, row, column), load<kCount>(from, row, column + half)};
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const Floats<kCount> cos = load<kCount>(r.cos, row, in_head + side * half);
    const Floats<kCount> sin = load<kCount>(r.sin, row, in_head + side * half);
    Floats<kCount> out;
    for (int i = 0; i < kCount; ++i) {
      out.at[i] = halves[side].at[i] * cos.at[i] + (side == 0 ? -halves[1].at[i] : halves[0].at[i]) * sin.at[i];
    }
    store(to, row, column + side * half, out);
    if (is_key) store(r.value_place, row, column + side * half, load<kCount>(r.values, row, column + side * half));
  }
}

template <int kCount>
__global__ void gate(const Gate g) {
  const auto row = static_cast<int>(blockIdx.x);
  const int column = static_cast<int>(blockIdx.y * blockDim.x + threadIdx.x) * kCount;
  if (column >= g.width) return;
  const Floats<kCount> gates = load<kCount>(g.both, row, column);
  Floats<kCount> out = load<kCount>(g.both, row, g.width + column);
  for (int i = 0; i < kCount; ++i) out.at[i] *= apply_curve(g.curve, gates.at[i]);
  store(g.out, row, column, out);
}

int whole_warps(int threads) { return count_groups(threads, kWarp) * kWarp; }

/// Launches a kernel whose threads do not cooperate.
template <class Arguments>
const char* spread(void (*kernel)(Arguments), const Launch& on, int threads_per_row, const Arguments& arguments) {
  const int threads = std::min(whole_warps(threads_per_row), 256);
  return start(kernel, on.stream, dim3(arguments.rows, count_groups(threads_per_row, threads), on.batch), threads,
               arguments);
}

}  // namespace

const char* launch(const Launch& on, const AddNorm& n) {
  static_assert(kMaxNormWidth == kWide * kMaxThreads);
  const bool wide = is_packed(kWide, n.width, {n.x, n.y, n.gate, n.scale, n.shift, n.sum, n.out});
  return start(wide ? add_norm<kWide> : add_norm<1>, on.stream, dim3(n.rows, n.runs, on.batch),
               whole_warps(count_groups(n.width, kWide)), n);
}

const char* launch(const Launch& on, const Rope& r) {
  const int pairs = (r.heads + r.key_heads) * r.head_size / 2;
  const bool wide =
      is_packed(kWide, r.head_size / 2, {r.x, r.cos, r.sin, r.keys, r.values, r.out, r.key_place, r.value_place});
  return wide ? spread(rope<kWide>, on, pairs / kWide, r) : spread(rope<1>, on, pairs, r);
}

const char* launch(const Launch& on, const Gate& g) {
  const bool wide = is_packed(kWide, g.width, {g.both, g.out});
  return wide ? spread(gate<kWide>, on, g.width / kWide, g) : spread(gate<1>, on, g.width, g);
}

}  // namespace sinew::aten::cuda
