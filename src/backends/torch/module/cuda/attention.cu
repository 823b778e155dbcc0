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
      if (s + 1 >= a.segments) continue;
      before_last = count;
      last_start += a.capacities[s];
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
  int before_last = 0;  ///< This many keys come before the last segment.
  int last_start = 0;   ///< The last segment starts at this row.
  int ends[kMaxSegments];
  int gaps[kMaxSegments];
};

/// One block's work. kCount is the number of values that one load may take.
template <class Number, int kCount>
class Split {
 public:
  struct Shared {
    Slice<Number> queries[kTileRows][kHeadSlices + kSkew];
    Floats<kSlice> scores[kTileRows][kSplitSlices + 1];
    Slice<Number> weights[kTileRows][kSplitSlices + kSkew];
    /// These give where each key and each value starts in its matrix.
    Pack<int, kSlice> key_starts[kSplitSlices], value_starts[kSplitSlices];
    bool is_last;
  };

  __device__ Split(const SplitAttention& a, Shared& shared) : a_(a), shared_(shared) {}

  __device__ void run() {
    if (split_ >= splits_) return;
    if (lane_.thread < kKeysPerSplit) locate_key(lane_.thread);
    load_queries();
    if (a_.cos.data != nullptr) append_new_keys();
    __syncthreads();
    score();
    // The values travel while the softmax is taken.
    Values values;
    request_values(values);
    __syncthreads();
    weigh();
    __syncthreads();
    if (lane_.warp * kWarp < a_.head_size) mix(values);
    if (is_last_to_finish()) merge();
  }

 private:
  static constexpr int kQuad = kCount < 4 ? kCount : 4;
  static constexpr int kKeyChunks = kKeysPerSplit / kTileDepth;
  /// A thread holds four neighbouring columns of a slice of each chunk's keys.
  using Values = Words<Number, 4>[kKeyChunks][kSlice];

  __device__ float* result_of(int split) const {
    const std::int64_t place = std::int64_t{tile_} * gridDim.x + split;
    return a_.results + place * kTileRows * result_width(a_);
  }

  __device__ void locate_key(int key) {
    const int row = keys_.row(split_ * kKeysPerSplit + key);
    shared_.key_starts[key / kSlice].at[key % kSlice] = row * static_cast<int>(a_.keys.row_stride);
    shared_.value_starts[key / kSlice].at[key % kSlice] = row * static_cast<int>(a_.values.row_stride);
  }

  /// Reads a pack of a head, and applies RoPE at the given row's angles.
  __device__ Floats<kCount> rotated(Number* head, int row, int column) const {
    const int half = a_.head_size / 2;
    Floats<kCount> x = converted<float>(pack_at<kCount>(head + column));
    const Floats<kCount> partner = converted<float>(pack_at<kCount>(head + column + (column < half ? half : -half)));
    const Floats<kCount> cos = pack_at<kCount>(row_of<float>(a_.cos, row) + column);
    const Floats<kCount> sin = pack_at<kCount>(row_of<float>(a_.sin, row) + column);
    for (int i = 0; i < kCount; ++i) {
      // The order of the roundings is fixed, so that every block gets the same bits.
      x.at[i] = fmaf(x.at[i], cos.at[i], (column < half ? -partner.at[i] : partner.at[i]) * sin.at[i]);
    }
    return x;
  }

  /// A query's columns past the head's size are zero. They read the last ones, so that no branch separates the loads.
  __device__ void load_queries() {
    constexpr int kSlices = kHeadSlices / kThreadsPerQuery;
    Number* head = row_of<Number>(a_.queries, query_row_) + query_column_;
    const auto load_with = [&](const auto& read) {
      Slice<Number> slices[kSlices];
#pragma unroll
      for (int i = 0; i < kSlices; ++i) slices[i] = read((in_query_ + i * kThreadsPerQuery) * kSlice);
      for (int i = 0; i < kSlices; ++i) shared_.queries[query_][in_query_ + i * kThreadsPerQuery] = slices[i];
    };
    if (a_.cos.data == nullptr) {
      return load_with([&](int first) { return slice_of<kCount>(head, first, a_.head_size); });
    }
    load_with([&](int first) {
      return gather<Number, kSlice, kCount>(first, [&](int column) {
        Floats<kCount> x = rotated(head, query_row_, min(column, a_.head_size - kCount));
        for (float& value : x.at) value *= column < a_.head_size ? 1.0F : 0.0F;
        return converted<Number>(x);
      });
    });
  }

  /// Writes this split's new keys and values into the cache. Every block of the split does so before it reads them.
  /// They all write the same bits, so none has to wait for another.
  __device__ void append_new_keys() const {
    constexpr int kAtOnce = sizeof(Number) == 2 ? 2 : 1;
    const int first_row = max(split_ * kKeysPerSplit - keys_.before_last, 0);
    const int end_row = min((split_ + 1) * kKeysPerSplit, keys_.count) - keys_.before_last;
    const int packs = a_.head_size / kCount;
    const int head = key_head_ * a_.head_size;
    for (int first = first_row * packs + lane_.thread; first < end_row * packs; first += kAtOnce * kThreads) {
      int rows[kAtOnce];
      int columns[kAtOnce];
      Floats<kCount> keys[kAtOnce];
      Floats<kCount> values[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int pack = min(first + i * kThreads, end_row * packs - 1);
        rows[i] = pack / packs;
        columns[i] = pack % packs * kCount;
        keys[i] = rotated(row_of<Number>(a_.new_keys, rows[i]) + head, rows[i], columns[i]);
        values[i] = converted<float>(pack_at<kCount>(row_of<Number>(a_.new_values, rows[i]) + head + columns[i]));
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        store_as(row_of<Number>(a_.keys, keys_.last_start + rows[i]) + head + columns[i], keys[i]);
        store_as(row_of<Number>(a_.values, keys_.last_start + rows[i]) + head + columns[i], values[i]);
      }
    }
  }

  /// Each warp scores two tiles of keys. It requests all of them before it uses any.
  __device__ void score() {
    constexpr int kChunks = kMaxHeadSize / kTileDepth;
    Slice<Number> keys[kChunks][2];
#pragma unroll
    for (int t = 0; t < 2; ++t) {
      Number* head = row_of<Number>(a_.keys, 0) + key_head_ * a_.head_size +
                     shared_.key_starts[2 * lane_.warp + t].at[lane_.group];
#pragma unroll
      for (int c = 0; c < kChunks; ++c) {
        keys[c][t] = slice_of<kCount>(head, c * kTileDepth + lane_.in_group * kSlice, a_.head_size);
      }
    }
    __syncwarp();
    Floats<4> sums[2] = {};
#pragma unroll
    for (int c = 0; c < kChunks; ++c) {
      if (c * kTileDepth >= a_.head_size) break;
      const int s = c * (kTileDepth / kSlice) + lane_.in_group;
      const Slice<Number> upper = shared_.queries[lane_.group][s];
      const Slice<Number> lower = shared_.queries[lane_.group + 8][s];
      multiply_add<Number>(sums, upper, lower, keys[c]);
    }
#pragma unroll
    for (int t = 0; t < 2; ++t) {
      for (int i = 0; i < 4; ++i) {
        shared_.scores[lane_.group + i / 2 * 8][2 * lane_.warp + t].at[2 * lane_.in_group + i % 2] = sums[t].at[i];
      }
    }
  }

  __device__ void request_values(Values& values) const {
    const int column = lane_.warp * kWarp + 4 * lane_.group;
    Number* own = row_of<Number>(a_.values, 0) + key_head_ * a_.head_size + column;
#pragma unroll
    for (int chunk = 0; chunk < kKeyChunks; ++chunk) {
      const Pack<int, kSlice> starts = shared_.value_starts[chunk * (kTileDepth / kSlice) + lane_.in_group];
#pragma unroll
      for (int i = 0; i < kSlice; ++i) {
        values[chunk][i] = slice_of<kQuad, 4>(own + starts.at[i], 0, a_.head_size - column);
      }
    }
  }

  /// Takes the softmax within the split, but leaves the division to the merge.
  __device__ void weigh() {
    Floats<kSlice> scores = shared_.scores[query_][in_query_];
    const float scale = rsqrtf(static_cast<float>(a_.head_size));
    const int seen = a_.is_causal ? min(keys_.count, keys_.before_last + query_row_ + 1) : keys_.count;
    float largest = -INFINITY;
    for (int i = 0; i < kSlice; ++i) {
      scores.at[i] = split_ * kKeysPerSplit + in_query_ * kSlice + i < seen ? scores.at[i] * scale : -INFINITY;
      largest = fmaxf(largest, scores.at[i]);
    }
    for (int distance = kThreadsPerQuery / 2; distance > 0; distance /= 2) {
      largest = fmaxf(largest, __shfl_xor_sync(~0U, largest, distance));
    }
    // A causal query may see no key of this split.
    for (float& value : scores.at) value = __expf(value - (largest == -INFINITY ? 0 : largest));
    const Pack<Number, kSlice> weights = converted<Number>(scores);
    shared_.weights[query_][in_query_] = same_bits<Slice<Number>>(weights);
    float total = 0;
    for (const Number weight : weights.at) total += static_cast<float>(weight);
    total = sum_over<kThreadsPerQuery>(total);
    float* statistics = result_of(split_) + query_ * result_width(a_) + sums_width(a_);
    if (in_query_ == 0) pack_at<2>(statistics) = {{largest, total}};
  }

  static __device__ Slice<Number> column_of(const Words<Number, 4> (&rows)[kSlice], int column) {
    Slice<Number> slice;
    if constexpr (sizeof(Number) == sizeof(unsigned)) {
      for (int i = 0; i < kSlice; ++i) slice.at[i] = rows[i].at[column];
    } else {
      for (int i = 0; i < kSlice / 2; ++i) {
        const unsigned even = rows[2 * i].at[column / 2];
        const unsigned odd = rows[2 * i + 1].at[column / 2];
        slice.at[i] = column % 2 == 0 ? (even & 0xFFFFU) | odd << 16 : even >> 16 | (odd & 0xFFFF0000U);
      }
    }
    return slice;
  }

  /// Each warp computes 32 columns of the result. A thread loads four neighbouring columns of a key's value, and gives
  /// one to each of four tiles. So column n of tile j is column 4n + j of the warp's 32.
  __device__ void mix(const Values& values) {
    Floats<4> sums[4] = {};
#pragma unroll
    for (int chunk = 0; chunk < kKeyChunks; ++chunk) {
      const int s = chunk * (kTileDepth / kSlice) + lane_.in_group;
      Slice<Number> columns[4];
#pragma unroll
      for (int j = 0; j < 4; ++j) columns[j] = column_of(values[chunk], j);
      const Slice<Number> upper = shared_.weights[lane_.group][s];
      const Slice<Number> lower = shared_.weights[lane_.group + 8][s];
      multiply_add<Number>(sums, upper, lower, columns);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float* row = result_of(split_) + (lane_.group + i / 2 * 8) * result_width(a_);
      const Floats<4> four = {{sums[0].at[i], sums[1].at[i], sums[2].at[i], sums[3].at[i]}};
      const int column = lane_.warp * kWarp + 4 * (2 * lane_.in_group + i % 2);
      store_as(row + column, four);
    }
  }

  /// The counter wraps to zero at the last arrival, so it is ready for the next launch.
  __device__ bool is_last_to_finish() {
    __syncthreads();
    if (splits_ == 1) return true;
    if (lane_.thread == 0) {
      // The barriers extend these fences to the whole block.
      __threadfence();
      const auto others = static_cast<unsigned>(splits_ - 1);
      shared_.is_last = atomicInc(a_.arrivals + tile_, others) == others;
      __threadfence();
    }
    __syncthreads();
    return shared_.is_last;
  }

  /// Adds the splits in a fixed order, so that the result does not depend on which block came last.
  __device__ void merge() const {
    constexpr int kPacks = kMaxHeadSize / (4 * kThreadsPerQuery);
    constexpr int kGroup = 3;  // This many splits are requested at once.
    if (stacked_row_ >= a_.rows * shared_by_) return;
    const auto column_of = [&](int pack) { return 4 * (pack * kThreadsPerQuery + in_query_); };
    float largest = -INFINITY;
    float total = 0;
    Floats<4> sums[kPacks] = {};
    for (int first = 0; first < splits_; first += kGroup) {
      Floats<2> statistics[kGroup];
      Floats<4> parts[kGroup][kPacks];
#pragma unroll
      for (int s = 0; s < kGroup; ++s) {
        float* row = result_of(min(first + s, splits_ - 1)) + query_ * result_width(a_);
        statistics[s] = pack_at<2>(row + sums_width(a_));
#pragma unroll
        for (int p = 0; p < kPacks; ++p) parts[s][p] = pack_at<4>(row + min(column_of(p), sums_width(a_) - 4));
      }
      // Every query sees a key of the first split, so the largest score is finite from there on.
      const float before = largest;
      for (const Floats<2>& own : statistics) largest = fmaxf(largest, own.at[0]);
      const float fading = __expf(before - largest);
      total *= fading;
      for (Floats<4>& sum : sums) {
        for (float& value : sum.at) value *= fading;
      }
#pragma unroll
      for (int s = 0; s < kGroup; ++s) {
        const float factor = __expf(first + s < splits_ ? statistics[s].at[0] - largest : -INFINITY);
        total += factor * statistics[s].at[1];
#pragma unroll
        for (int p = 0; p < kPacks; ++p) {
          for (int i = 0; i < 4; ++i) sums[p].at[i] += factor * parts[s][p].at[i];
        }
      }
    }
    Number* out = row_of<Number>(a_.out, query_row_) + query_column_;
    const float inverse = __fdividef(1, total);
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
#pragma unroll
      for (int i = 0; i < 4; i += kQuad) {
        Floats<kQuad> own;
        for (int j = 0; j < kQuad; ++j) own.at[j] = sums[p].at[i + j] * inverse;
        if (column_of(p) + i < a_.head_size) pack_at<kQuad>(out + column_of(p) + i) = converted<Number>(own);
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
      is_packed(kSlice, unit, {a.queries, a.keys, a.values, a.out, a.cos, a.sin, a.new_keys, a.new_values});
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
