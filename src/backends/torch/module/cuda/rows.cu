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

/// Each block normalises one group of `width` columns, and each thread holds kCount of them.
template <int kCount>
__global__ void __launch_bounds__(kMaxThreads) add_norm(const AddNorm n) {
  __shared__ float of_warps[2][kMaxThreads / kWarp];
  const auto row = static_cast<int>(blockIdx.x);
  // A thread past the end repeats the last columns, and neither counts nor stores them.
  const bool is_idle = static_cast<int>(threadIdx.x) * kCount >= n.width;
  const int in_group = min(static_cast<int>(threadIdx.x) * kCount, n.width - kCount);
  const int column = static_cast<int>(blockIdx.y) * n.width + in_group;
  const Fetched<kCount> x(n.x, row, column);
  const Fetched<kCount> y(n.y, row, column);
  const Fetched<kCount> gate(n.gate, row, column, 1);
  const Fetched<kCount> scale(n.scale, row, in_group);
  const Fetched<kCount> shift(n.shift, row, in_group);

  Floats<kCount> sums = x.read();
  const Floats<kCount> addends = y.read();
  const Floats<kCount> gates = gate.read();
  float total = 0;
  for (int i = 0; i < kCount; ++i) total += sums.at[i] += addends.at[i] * gates.at[i];
  if (!is_idle && n.sum.data != nullptr) store(n.sum, row, column, sums);

  const auto width = static_cast<float>(n.width);
  const float mean = n.centres ? block_sum(is_idle ? 0 : total, of_warps[0]) / width : 0;
  float squares = 0;
  for (float& value : sums.at) {
    value -= mean;
    squares += value * value;
  }
  const Floats<kCount> scales = scale.read();
  Floats<kCount> out = shift.read();
  const float factor = norm_factor(block_sum(is_idle ? 0 : squares, of_warps[1]) / width, n.epsilon);
  for (int i = 0; i < kCount; ++i) out.at[i] += sums.at[i] * factor * scales.at[i];
  if (!is_idle) store(n.out, row, column, out);
}

/// Each thread rotates one pack of a head, with the matching pack of the head's other half.
template <int kCount>
__global__ void rope(const Rope r) {
  const auto row = static_cast<int>(blockIdx.x);
  const int index = static_cast<int>(blockIdx.y * blockDim.x + threadIdx.x) * kCount;
  if (index >= (r.heads + r.key_heads) * r.head_size) return;
  const bool is_key = index >= r.heads * r.head_size;
  const int column = is_key ? index - r.heads * r.head_size : index;
  const int in_head = column % r.head_size;
  const int half = r.head_size / 2;
  const Matrix from = is_key ? r.keys : r.x;
  const Fetched<kCount> own(from, row, column);
  const Fetched<kCount> partner(from, row, column + (in_head < half ? half : -half));
  const Fetched<kCount> cos(r.cos, row, in_head);
  const Fetched<kCount> sin(r.sin, row, in_head);
  const Fetched<kCount> value(is_key ? r.values : Matrix(), row, column);

  Floats<kCount> out = own.read();
  const Floats<kCount> partners = partner.read();
  const Floats<kCount> cosines = cos.read();
  const Floats<kCount> sines = sin.read();
  for (int i = 0; i < kCount; ++i) {
    out.at[i] = out.at[i] * cosines.at[i] + (in_head < half ? -partners.at[i] : partners.at[i]) * sines.at[i];
  }
  store(is_key ? r.key_place : r.out, row, column, out);
  if (is_key) store(r.value_place, row, column, value.read());
}

template <int kCount>
__global__ void gate(const Gate g) {
  const auto row = static_cast<int>(blockIdx.x);
  const int column = static_cast<int>(blockIdx.y * blockDim.x + threadIdx.x) * kCount;
  if (column >= g.width) return;
  const Fetched<kCount> gates(g.both, row, column);
  const Fetched<kCount> factors(g.both, row, g.width + column);
  const Floats<kCount> bent = apply_curve(g.curve, gates.read());
  Floats<kCount> out = factors.read();
  for (int i = 0; i < kCount; ++i) out.at[i] *= bent.at[i];
  store(g.out, row, column, out);
}

int whole_warps(int threads) { return count_groups(threads, kWarp) * kWarp; }

/// Launches a kernel whose threads do not cooperate.
template <class Arguments>
const char* spread(void (*kernel)(Arguments), const Launch& on, int threads_per_row, const Arguments& arguments) {
  const int threads = std::min(whole_warps(threads_per_row), 256);
  const dim3 blocks(arguments.rows, count_groups(threads_per_row, threads), on.batch);
  return start(kernel, on.stream, blocks, threads, arguments);
}

int values_per_thread(const AddNorm& n) {
  return is_packed(kWide, n.width, {n.x, n.y, n.gate, n.scale, n.shift, n.sum, n.out}) ? kWide : 1;
}

}  // namespace

bool fits(const AddNorm& n) { return n.width / values_per_thread(n) <= kMaxThreads; }

const char* launch(const Launch& on, const AddNorm& n) {
  const int count = values_per_thread(n);
  return start(count == kWide ? add_norm<kWide> : add_norm<1>, on.stream, dim3(n.rows, n.runs, on.batch),
               whole_warps(n.width / count), n);
}

const char* launch(const Launch& on, const Rope& r) {
  const int columns = (r.heads + r.key_heads) * r.head_size;
  const bool wide =
      is_packed(kWide, r.head_size / 2, {r.x, r.cos, r.sin, r.keys, r.values, r.out, r.key_place, r.value_place});
  return wide ? spread(rope<kWide>, on, columns / kWide, r) : spread(rope<1>, on, columns, r);
}

const char* launch(const Launch& on, const Gate& g) {
  const bool wide = is_packed(2 * kWide, g.width, {g.both, g.out});
  return wide ? spread(gate<2 * kWide>, on, g.width / (2 * kWide), g) : spread(gate<1>, on, g.width, g);
}

}  // namespace sinew::aten::cuda
