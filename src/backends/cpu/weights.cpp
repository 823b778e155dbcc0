#include "backends/cpu/weights.h"

#include <array>
#include <cmath>

#include "backends/cpu/int8.h"

namespace sinew::cpu {
namespace {

constexpr Index kWord = sizeof(float);

/// One buffer holds the factors, then each weight's scales, remainders and panels.
class Packer {
 public:
  Packer(const Kernels& kernels, Precision precision, const std::vector<Tensor>& tensors, Index channels,
         ThreadPool& pool)
      : kernels_(kernels),
        matmul_(kernels.matmul(precision)),
        precision_(precision),
        tensors_(tensors),
        pool_(pool),
        depth_(tensors[0].dims()[1]),
        group_(channels) {
    const bool is_int8 = precision == Precision::int8;
    ensure(!is_int8 || depth_ <= kMaxInt8Depth, "a layer in int8 must have at most 65536 inputs");
    reserve(is_integer(precision) ? depth_ : 0);
    for (const Tensor& tensor : tensors) {
      const Index panels = ceil_div(tensor.dims()[0], matmul_.panel_cols);
      const Index scales = reserve(is_integer(precision) ? tensor.dims()[0] : 0);
      const Index remainders = reserve(is_int8 ? panels * matmul_.panel_cols * remainder_words() : 0);
      places_.push_back({scales, remainders, reserve(panels * matmul_.panel_cols * words_of(tensor)), panels});
    }
    buffer_ = Buffer(bytes_);
  }

  PackedWeights pack(WeightCache& cache) {
    // Weights that need no conversion are not cached, because the checkpoint is as fast to read as the cache.
    const bool is_cached = cache.is_on() && std::ranges::any_of(tensors_, [&](const Tensor& tensor) {
                             return tensor.is_deferred() || !is_as_stored(tensor);
                           });
    const std::string name = is_cached ? key() : "";
    if (is_cached) claim_pages();
    if (!is_cached || !cache.load(name, buffer_, bytes_)) {
      fill();
      if (is_cached) cache.store(name, buffer_, bytes_);
    }

    PackedWeights packed{.buffer = buffer_, .factors = floats_at(0)};
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      PackedWeight& weight = packed.weights.emplace_back(PackedWeight{.scales = floats_at(places_[i].scales)});
      for (Index p = 0; p < places_[i].count; ++p) {
        weight.panels.push_back({panel(i, p), dtype_of(tensors_[i])});
        if (precision_ == Precision::int8) weight.remainders.push_back(remainders(i, p));
      }
    }
    return packed;
  }

 private:
  struct Place {
    Index scales;
    Index remainders;
    Index panels;
    Index count;
  };

  Index reserve(Index words) { return std::exchange(bytes_, bytes_ + round_up(words * kWord, kCacheLine)); }
  float* floats_at(Index offset) const { return reinterpret_cast<float*>(buffer_.data() + offset); }

  bool is_as_stored(const Tensor& tensor) const {
    return precision_ == Precision::f32 || (precision_ == Precision::bf16 && tensor.dtype() == DType::bf16);
  }

  /// Returns the panel's type as the kernel sees it. Words that need no conversion count as f32.
  DType dtype_of(const Tensor& tensor) const {
    if (matmul_.precision != Precision::f32) return DType::f32;
    return precision_ == Precision::bf16 ? DType::bf16 : tensor.dtype();
  }

  /// Returns the number of words in one packed column.
  Index words_of(const Tensor& tensor) const {
    return matmul_.chunks_for(depth_) * matmul_.chunk_words * size_of(dtype_of(tensor)) / kWord;
  }

  std::byte* panel(std::size_t weight, Index index) const {
    return buffer_.data() + places_[weight].panels + index * matmul_.panel_cols * words_of(tensors_[weight]) * kWord;
  }

  Index remainder_words() const { return round_up(depth_, kInt8Run) / kRemaindersPerWord; }
  std::byte* remainders(std::size_t weight, Index index) const {
    return buffer_.data() + places_[weight].remainders + index * matmul_.panel_cols * remainder_words() * kWord;
  }

  std::string key() const {
    std::string key = fmt::format("{} {} {}", SINEW_VERSION, kernels_.name, static_cast<int>(precision_));
    if (is_integer(precision_) && group_ < depth_) key += fmt::format(" by {}", group_);
    for (const Tensor& tensor : tensors_) key += " " + tensor.fingerprint();
    return key;
  }

  /// Calls `visit(part, row, scratch)` for each row. Each part covers whole panels, and `scratch` holds one row of
  /// floats.
  template <class Visit>
  void for_each_row(const Tensor& tensor, Index parts, const Visit& visit) {
    const Split split{ceil_div(tensor.dims()[0], matmul_.panel_cols), parts};
    const Index room = round_up(depth_, kInt8Run);
    std::vector<float> rows(pool_.threads() * room);
    pool_.run(parts, [&](Index part, int thread) {
      const Index end = std::min(tensor.dims()[0], split[part].end * matmul_.panel_cols);
      for (Index row = split[part].begin * matmul_.panel_cols; row < end; ++row) {
        visit(part, row, &rows[thread * room]);
      }
    });
  }

  /// Linux puts a page on the NUMA node of the thread that first writes to it. One thread copies a whole entry of the
  /// cache, so each thread first writes to the panels that it would have packed.
  void claim_pages() {
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      const Split split{places_[i].count, pool_.threads()};
      pool_.run(split.parts, [&](Index part, int /*thread*/) {
        const auto [first, end] = split[part];
        std::fill(panel(i, first), panel(i, end), std::byte());
        if (precision_ == Precision::int8) std::fill(remainders(i, first), remainders(i, end), std::byte());
      });
    }
  }

  /// Stores each input channel's L2 norm as its factor, and returns the inverses. Every output row is normalised first,
  /// because each gets its own quantisation scale.
  std::vector<float> balance(const std::vector<Tensor>& loaded) {
    constexpr Index kParts = 32;  // The count is fixed, so that the sums do not depend on the number of threads.
    std::vector<float> shares(kParts * depth_);
    for (const Tensor& tensor : loaded) {
      for_each_row(tensor, kParts, [&](Index part, Index row, float* values) {
        tensor.read(row * depth_, depth_, values);
        const float energy = kernels_.dot(values, values, depth_);
        if (std::isnormal(energy)) kernels_.add_scaled(values, values, 1 / energy, depth_, &shares[part * depth_]);
      });
    }
    float* factors = floats_at(0);
    for (Index part = 0; part < kParts; ++part) {
      kernels_.scale_shift(factors, nullptr, &shares[part * depth_], depth_, factors);
    }
    // A channel has the same factor at every position of a window.
    for (Index i = group_; i < depth_; ++i) factors[i % group_] += factors[i];
    std::vector<float> inverses(group_);
    for (Index i = 0; i < group_; ++i) {
      // This floor keeps the inverse finite for a channel whose weights are all zero.
      constexpr float kWeakest = 1e-6F;
      factors[i] = std::max(std::sqrt(factors[i]), kWeakest);
      inverses[i] = 1 / factors[i];
    }
    return inverses;
  }

  void set_row(std::size_t weight, const Tensor& tensor, Index row, const float* inverses, float* values) const {
    const Index index = row / matmul_.panel_cols;
    const Index column = row % matmul_.panel_cols;
    const Index words = words_of(tensor);
    const auto set = [&](const void* source, Index bytes) {
      set_panel_column(matmul_, panel(weight, index), column, words, source, bytes);
    };
    const Index stored = depth_ * size_of(tensor.dtype());
    if (is_as_stored(tensor)) return set(tensor.data() + row * stored, stored);
    tensor.read(row * depth_, depth_, values);
    if (precision_ == Precision::bf16) {
      kernels_.narrow_to_bf16(values, depth_, values);
      return set(values, 2 * depth_);
    }
    if (precision_ == Precision::int16) {
      for (Index at = 0; at < depth_; at += group_) {
        kernels_.scale_shift(values + at, inverses, nullptr, group_, values + at);
      }
      floats_at(places_[weight].scales)[row] = kernels_.narrow_to_int16(values, depth_, values).scale;
      return set(values, 2 * depth_);
    }
    std::array<std::uint32_t, kMaxInt8Depth / kRemaindersPerWord> rest;
    for (Index at = 0; at < depth_; at += group_) {
      balance_and_rotate(kernels_, values + at, inverses, group_, values + at);
    }
    floats_at(places_[weight].scales)[row] =
        quantize(kernels_, matmul_.operands.weights, values, round_up(depth_, kInt8Run), rest.data()).scale;
    set(values, words * kWord);
    set_panel_column(matmul_, remainders(weight, index), column, remainder_words(), rest.data(),
                     remainder_words() * kWord);
  }

  void fill() {
    std::vector<Tensor> loaded;
    for (const Tensor& tensor : tensors_) loaded.push_back(tensor.loaded());
    const std::vector<float> inverses = is_integer(precision_) ? balance(loaded) : std::vector<float>();
    for (std::size_t i = 0; i < loaded.size(); ++i) {
      // Each thread takes one long range, so that threads do not wait on each other's huge-page faults.
      for_each_row(loaded[i], pool_.threads(), [&](Index /*part*/, Index row, float* values) {
        set_row(i, loaded[i], row, inverses.data(), values);
      });
      loaded[i].evict();
    }
  }

  const Kernels& kernels_;
  const MatmulKernel& matmul_;
  Precision precision_;
  const std::vector<Tensor>& tensors_;
  ThreadPool& pool_;
  Index depth_;
  Index group_;  ///< This many inputs are balanced, and in int8 rotated, together. In a convolution that is one pixel.
  Index bytes_ = 0;
  std::vector<Place> places_;
  Buffer buffer_;
};

}  // namespace

PackedWeights pack_weights(const Kernels& kernels, Precision precision, const std::vector<Tensor>& tensors,
                           Index channels, ThreadPool& pool, WeightCache& cache) {
  for (const Tensor& tensor : tensors) {
    const DType dtype = tensor.dtype();
    ensure(dtype == DType::f32 || dtype == DType::bf16 || dtype == DType::f16, "a weight must be f32, bf16 or f16");
  }
  return Packer(kernels, precision, tensors, channels, pool).pack(cache);
}

}  // namespace sinew::cpu
