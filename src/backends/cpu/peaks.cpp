#include "backends/cpu/peaks.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "base/memory.h"
#include "base/stopwatch.h"

namespace sinew::cpu {
namespace {

/// Repeats the tasks for `seconds` and adds the result to `rate`. Each task does `work` operations or bytes.
template <class Task>
Rate measure(ThreadPool& pool, Index tasks, double work, double seconds, Rate rate, const Task& task) {
  work *= static_cast<double>(tasks);
  for (const double end = rate.seconds + seconds; rate.seconds < end;) {
    const Stopwatch watch;
    pool.run(tasks, task);
    const double took = watch.seconds();
    rate = {std::max(rate.best, work / took), rate.total + work, rate.seconds + took};
  }
  return rate;
}

/// Operands for the inner loop that together fit in a 256 KiB L2 cache. They are random, because zeros draw less power,
/// which lets a CPU run them faster than any real weights.
class CachedMatmul {
 public:
  explicit CachedMatmul(const MatmulKernel& matmul)
      : matmul_(matmul),
        rows_(round_up(48, matmul.tile_rows)),
        chunks_(kWords / matmul.chunk_words),
        operands_(random_words(rows_ * chunks_ * matmul.chunk_stride + kWords * matmul.panel_cols)),
        sums_(rows_ * matmul.panel_cols * kWordBytes) {}

  double operations() const {
    return static_cast<double>(2 * rows_ * kWords * matmul_.values_per_word() * matmul_.panel_cols);
  }

  void run() const {
    const std::byte* weights = operands_.data() + rows_ * chunks_ * matmul_.chunk_stride * kWordBytes;
    matmul_.multiply({.a = reinterpret_cast<const float*>(operands_.data()),
                      .b = weights,
                      .dtype = DType::f32,
                      .c = reinterpret_cast<float*>(sums_.data()),
                      .c_stride = matmul_.panel_cols,
                      .rows = rows_,
                      .chunks = chunks_,
                      .upcoming = weights});
  }

 private:
  static constexpr Index kWords = 512;
  static constexpr Index kWordBytes = sizeof(float);

  Buffer random_words(Index count) const {
    // Fixing most of both halves' exponent bits gives ordinary numbers in float32 and in bfloat16.
    const bool is_float = !is_integer(matmul_.precision);
    Buffer buffer(count * kWordBytes);
    std::mt19937 bits(1);  // NOLINT(bugprone-random-generator-seed)
    std::generate_n(reinterpret_cast<std::uint32_t*>(buffer.data()), count,
                    [&] { return is_float ? (bits() & 0x81FF81FF) | 0x3E003E00 : bits(); });
    return buffer;
  }

  const MatmulKernel& matmul_;
  Index rows_;
  Index chunks_;
  Buffer operands_;
  Buffer sums_;
};

}  // namespace

Rate measure_peak(const MatmulKernel& matmul, ThreadPool& pool, double seconds, Rate earlier) {
  constexpr int kRepeats = 50;  // These take about half a millisecond.
  std::vector<CachedMatmul> by_thread;
  for (int thread = 0; thread < pool.threads(); ++thread) by_thread.emplace_back(matmul);
  return measure(pool, Index{40} * pool.threads(), kRepeats * by_thread[0].operations(), seconds, earlier,
                 [&](Index /*task*/, int thread) {
                   const ConfiguredRegisters registers(matmul);
                   for (int repeat = 0; repeat < kRepeats; ++repeat) by_thread[thread].run();
                 });
}

double measure_bandwidth(ThreadPool& pool, double seconds) {
  constexpr Index kPartBytes = Index{4} << 20;
  // 1 GiB is larger than any cache. A machine with little memory has small caches too.
  const Index parts = std::clamp<Index>(available_bytes() / 4 / kPartBytes, 16, 256);
  const Buffer memory(parts * kPartBytes);
  pool.run(parts, [&](Index part, int /*thread*/) { std::memset(memory.data() + part * kPartBytes, 1, kPartBytes); });
  const auto read = [&](Index part, int /*thread*/) {
    [[maybe_unused]] const void* volatile found = std::memchr(memory.data() + part * kPartBytes, 0, kPartBytes);
  };
  return measure(pool, parts, kPartBytes, seconds, {}, read).best;
}

}  // namespace sinew::cpu
