// Attention for a few queries and many keys. The queries alone would fill only a tenth of a large GPU, so the keys are
// split too. Each block attends from 16 queries to one split, and the last block to finish merges the splits' results.
#include <cmath>

#include "backends/torch/module/cuda/tiles.h"

namespace sinew::aten::cuda {
namespace {

constexpr int kSplitSlices = kKeysPerSplit / kSlice;
constexpr int kHeadSlices = kMaxHeadSize / kSlice;
constexpr int kThreadsPerQuery = kThreads / kTileRows;
/// Four more slices put neighbouring rows of shared memory into different banks.
constexpr int kSkew = 4;
static_assert(kKeysPerSplit == kWarps * 2 * kTileColumns && kSplitSlices == kThreadsPerQuery);
static_assert(kMaxHeadSize == kWarps * kWarp);

/// The query heads that share a key head are stacked as more rows, so that they share the loads of the keys.
__host__ __device__ int tiles_per_key_head(const SplitAttention& a) {
  return count_groups(a.rows * (a.heads / a.key_heads), kTileRows);
}

__host__ __device__ int padded_keys(const SplitAttention& a) {
  int total = 0;
  for (const int capacity : a.capacities) total += capacity;
  return total;
}

/// A split's result for a query is its weighted sum of the values, then its largest score and the sum of its weights.
__host__ __device__ int sums_width(const SplitAttention& a) { return count_groups(a.head_size, kWarp) * kWarp; }
__host__ __device__ int result_width(const SplitAttention& a) { return sums_width(a) + 4; }

/// The keys of this block's sample. They are numbered without the padding that lies between their segments.
struct Keys {
  __device__ explicit Keys(const SplitAttention& a) {
#pragma unroll
    for (int s = 0; s < kMaxSegments; ++s) {
      const bool is_given = s < a.segments && a.lengths != nullptr;
      const int length = is_given ? a.lengths[blockIdx.z * a.segments + s] : a.capacities[s];
      ends[s] = count += length;
      gaps[s] = a.capacities[s] - length;
      if (s + 1 < a.segments) last_start += a.capacities[s];
    }
  }

  /// A key past the end gets the last key's row. That row is safe to read, and its weight will be zero.
  __device__ int row(int key) const {
    key = min(key, count - 1);
    int padding = 0;
#pragma unroll
    for (int s = 0; s < kMaxSegments; ++s) padding += key >= ends[s] ? gaps[s] : 0;
    return max(key + padding, 0);
  }

  int count = 0;
  int last_start = 0;
  int ends[kMaxSegments];
  int gaps[kMaxSegments];
};

/// One block's work. kCount is the number of values that one load may take.
template <class Number, int kCount>
class Split {
 public:
  struct Shared {
    Slice<Number> queries[kTileRows][kHeadSlices + kSkew];
    Slice<float> scores[kTileRows][kSplitSlices + 1];
    Slice<Number> weights[kTileRows][kSplitSlices + kSkew];
    int key_rows[kKeysPerSplit];
    bool is_last;
  };

  __device__ Split(const SplitAttention& a, Shared& shared) : a_(a), shared_(shared) {}

  __device__ void run() {
    if (split_ >= splits_) return;
    if (lane_.thread < kKeysPerSplit) shared_.key_rows[lane_.thread] = keys_.row(split_ * kKeysPerSplit + lane_.thread);
    load_queries();
    __syncthreads();
    score();
    __syncthreads();
    weigh();
    __syncthreads();
    if (lane_.warp * kWarp < a_.head_size) mix();
    if (!is_last_to_finish()) return;
    merge();
  }

 private:
  /// Reads a slice of a head, and applies RoPE at the given row's angles.
  __device__ Slice<Number> rotated(Number* head, int row, int first) const {
    const int half = a_.head_size / 2;
    return gather<Number, kSlice, kCount>(first, [&](int column) {
      if (column >= a_.head_size) return Pack<Number, kCount>{};
      const bool is_first_half = column < half;
      Floats<kCount> x = converted<float>(pack_at<kCount>(head + column));
      const Floats<kCount> partner = converted<float>(pack_at<kCount>(head + column + (is_first_half ? half : -half)));
      const Floats<kCount> cos = pack_at<kCount>(row_of<float>(a_.cos, row) + column);
      const Floats<kCount> sin = pack_at<kCount>(row_of<float>(a_.sin, row) + column);
      for (int i = 0; i < kCount; ++i) {
        x.at[i] = x.at[i] * cos.at[i] + (is_first_half ? -partner.at[i] : partner.at[i]) * sin.at[i];
      }
      return converted<Number>(x);
    });
  }

  __device__ bool is_new(int row) const { return a_.cos.data != nullptr && row >= keys_.last_start; }

  __device__ Number* head_in(const Matrix& cached, const Matrix& fresh, int row) const {
    return (is_new(row) ? row_of<Number>(fresh, row - keys_.last_start) : row_of<Number>(cached, row)) +
           key_head_ * a_.head_size;
  }

  __device__ float* result_of(int split) const {
    const std::int64_t place = std::int64_t{tile_} * gridDim.x + split;
    return a_.results + place * kTileRows * result_width(a_);
  }

  __device__ void load_queries() {
    Number* head = row_of<Number>(a_.queries, query_row_) + query_column_;
    const int slices = count_groups(a_.head_size, kTileDepth) * (kTileDepth / kSlice);
    for (int s = in_query_; s < slices; s += kThreadsPerQuery) {
      shared_.queries[query_][s] = a_.cos.data != nullptr ? rotated(head, query_row_, s * kSlice)
                                                          : slice_of<kCount>(head, s * kSlice, a_.head_size);
    }
  }

  /// Each warp scores two tiles of keys.
  __device__ void score() {
    constexpr int kChunks = kMaxHeadSize / kTileDepth;
#pragma unroll 1
    for (int tile = 2 * lane_.warp; tile < 2 * lane_.warp + 2; ++tile) {
      const int row = shared_.key_rows[tile * kTileColumns + lane_.group];
      Number* head = head_in(a_.keys, a_.new_keys, row);
      // All of a key is requested before any of it is used, which hides the memory's latency.
      Slice<Number> key[kChunks];
#pragma unroll
      for (int c = 0; c < kChunks; ++c) {
        if (c * kTileDepth >= a_.head_size) break;
        const int first = c * kTileDepth + lane_.in_group * kSlice;
        key[c] =
            is_new(row) ? rotated(head, row - keys_.last_start, first) : slice_of<kCount>(head, first, a_.head_size);
      }
      __syncwarp();
      Floats<4> sums = {};
#pragma unroll
      for (int c = 0; c < kChunks; ++c) {
        if (c * kTileDepth >= a_.head_size) break;
        const int s = c * (kTileDepth / kSlice) + lane_.in_group;
        multiply_add(sums, shared_.queries[lane_.group][s], shared_.queries[lane_.group + 8][s], key[c]);
      }
      for (int i = 0; i < 4; ++i) {
        shared_.scores[lane_.group + i / 2 * 8][tile].at[2 * lane_.in_group + i % 2] = sums.at[i];
      }
    }
  }

  /// Takes the softmax within the split, but leaves the division to the merge.
  __device__ void weigh() {
    Slice<float> scores = shared_.scores[query_][in_query_];
    const float scale = rsqrtf(static_cast<float>(a_.head_size));
    float largest = -INFINITY;
    for (int i = 0; i < kSlice; ++i) {
      const int key = in_query_ * kSlice + i;
      const bool is_hidden = split_ * kKeysPerSplit + key >= keys_.count ||
                             (a_.is_causal && shared_.key_rows[key] - keys_.last_start > query_row_);
      scores.at[i] = is_hidden ? -INFINITY : scores.at[i] * scale;
      largest = fmaxf(largest, scores.at[i]);
    }
    for (int distance = kThreadsPerQuery / 2; distance > 0; distance /= 2) {
      largest = fmaxf(largest, __shfl_xor_sync(~0U, largest, distance));
    }
    // A causal query may see no key of this split.
    for (float& value : scores.at) value = expf(value - (largest == -INFINITY ? 0 : largest));
    const Slice<Number> weights = converted<Number>(scores);
    shared_.weights[query_][in_query_] = weights;
    float total = 0;
    for (const Number weight : weights.at) total += static_cast<float>(weight);
    total = sum_over<kThreadsPerQuery>(total);
    float* statistics = result_of(split_) + query_ * result_width(a_) + sums_width(a_);
    if (in_query_ == 0) pack_at<2>(statistics) = {{largest, total}};
  }

  /// Each warp computes 32 columns of the result. A thread loads four neighbouring columns of a key's value, and gives
  /// one to each of four tiles. So column n of tile j is column 4n + j of the warp's 32.
  __device__ void mix() {
    constexpr int kLoad = kCount < 4 ? kCount : 4;
    Floats<4> sums[4] = {};
#pragma unroll
    for (int chunk = 0; chunk < kKeysPerSplit / kTileDepth; ++chunk) {
      const int s = chunk * (kTileDepth / kSlice) + lane_.in_group;
      Slice<Number> columns[4];
#pragma unroll
      for (int i = 0; i < kSlice; ++i) {
        Number* head = head_in(a_.values, a_.new_values, shared_.key_rows[s * kSlice + i]);
        const auto four = slice_of<kLoad, 4>(head, lane_.warp * kWarp + 4 * lane_.group, a_.head_size);
        for (int j = 0; j < 4; ++j) columns[j].at[i] = four.at[j];
      }
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        multiply_add(sums[j], shared_.weights[lane_.group][s], shared_.weights[lane_.group + 8][s], columns[j]);
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float* row = result_of(split_) + (lane_.group + i / 2 * 8) * result_width(a_);
      const Floats<4> four = {{sums[0].at[i], sums[1].at[i], sums[2].at[i], sums[3].at[i]}};
      const int column = lane_.warp * kWarp + 4 * (2 * lane_.in_group + i % 2);
      pack_at<4>(row + column) = four;
    }
  }

  /// The counter wraps to zero at the last arrival, so it is ready for the next launch.
  __device__ bool is_last_to_finish() {
    __threadfence();
    __syncthreads();
    const auto others = static_cast<unsigned>(splits_ - 1);
    if (lane_.thread == 0) shared_.is_last = atomicInc(a_.arrivals + tile_, others) == others;
    __syncthreads();
    if (shared_.is_last) __threadfence();
    return shared_.is_last;
  }

  /// Adds the splits in a fixed order, so that the result does not depend on which block came last.
  __device__ void merge() const {
    constexpr int kPacks = kMaxHeadSize / (4 * kThreadsPerQuery);
    if (stacked_row_ >= a_.rows * shared_by_) return;
    const auto row_in = [&](int split) { return result_of(split) + query_ * result_width(a_); };
    const auto column_of = [&](int pack) { return 4 * (pack * kThreadsPerQuery + in_query_); };
    float largest = -INFINITY;
    for (int split = 0; split < splits_; ++split) largest = fmaxf(largest, row_in(split)[sums_width(a_)]);
    Floats<4> sums[kPacks] = {};
    float total = 0;
    for (int split = 0; split < splits_; ++split) {
      const Floats<2> statistics = pack_at<2>(row_in(split) + sums_width(a_));
      const float factor = expf(statistics.at[0] - largest);
      total += factor * statistics.at[1];
#pragma unroll
      for (int p = 0; p < kPacks; ++p) {
        const Floats<4> part = pack_at<4>(row_in(split) + min(column_of(p), sums_width(a_) - 4));
        for (int i = 0; i < 4; ++i) sums[p].at[i] += factor * part.at[i];
      }
    }
    Number* out = row_of<Number>(a_.out, query_row_) + query_column_;
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      for (int i = 0; i < 4; ++i) {
        if (column_of(p) + i < a_.head_size) out[column_of(p) + i] = static_cast<Number>(sums[p].at[i] / total);
      }
    }
  }

  const SplitAttention& a_;
  Shared& shared_;
  Lane lane_;
  Keys keys_{a_};
  int split_ = static_cast<int>(blockIdx.x);
  int splits_ = max(count_groups(keys_.count, kKeysPerSplit), 1);
  int tile_ = static_cast<int>(blockIdx.z * gridDim.y + blockIdx.y);
  int key_head_ = static_cast<int>(blockIdx.y) / tiles_per_key_head(a_);
  int shared_by_ = a_.heads / a_.key_heads;
  // Outside the matmuls, 16 threads serve each query. A query past the end repeats the last row, and is not stored.
  int query_ = lane_.thread / kThreadsPerQuery;
  int in_query_ = lane_.thread % kThreadsPerQuery;
  int stacked_row_ = static_cast<int>(blockIdx.y) % tiles_per_key_head(a_) * kTileRows + query_;
  int query_row_ = min(stacked_row_ / shared_by_, a_.rows - 1);
  int query_column_ = (key_head_ * shared_by_ + stacked_row_ % shared_by_) * a_.head_size;
};

/// The usual variants keep to half of the registers, so that π0.5's 175 blocks all run at once on an H100.
template <class Number, int kCount>
__global__ void __launch_bounds__(kThreads, sizeof(Number) == 2 && kCount == kSlice ? 2 : 1)
    split_attention(const SplitAttention a) {
  __shared__ typename Split<Number, kCount>::Shared shared;
  Split<Number, kCount>(a, shared).run();
}

dim3 blocks_of(int batch, const SplitAttention& a) {
  return dim3(std::max(count_groups(padded_keys(a), kKeysPerSplit), 1), a.key_heads * tiles_per_key_head(a), batch);
}

}  // namespace

Workspace workspace_of(int batch, const SplitAttention& a) {
  const dim3 blocks = blocks_of(batch, a);
  const std::int64_t tiles = std::int64_t{blocks.y} * blocks.z;
  return {tiles * blocks.x * kTileRows * result_width(a), tiles};
}

const char* launch(const Launch& on, const SplitAttention& a) {
  const int unit = a.cos.data != nullptr ? a.head_size / 2 : a.head_size;
  const bool is_aligned =
      is_packed(kSlice, unit, {a.queries, a.keys, a.values, a.cos, a.sin, a.new_keys, a.new_values});
  return with_variant(a.queries.type, is_aligned, [&](auto number, auto count) {
    return start(split_attention<decltype(number), decltype(count)::value>, on.stream, blocks_of(on.batch, a), kThreads,
                 a);
  });
}

bool has_tensor_cores() {
  cudaFuncAttributes compiled{};
  if (cudaFuncGetAttributes(&compiled, split_attention<__half, kSlice>) == cudaSuccess) {
    return compiled.ptxVersion >= 80;
  }
  cudaGetLastError();
  return false;
}

}  // namespace sinew::aten::cuda
