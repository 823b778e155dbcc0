#include "backends/cpu/peaks.h"

#include <chrono>
#include <cstring>

#include "base/memory.h"

namespace sinew::cpu {
namespace {

template <class Task>
double most_tasks_a_second(ThreadPool& pool, Index tasks, const Task& task) {
  using Clock = std::chrono::steady_clock;
  double best = 0;
  for (const auto end = Clock::now() + std::chrono::seconds(1); Clock::now() < end;) {
    const auto start = Clock::now();
    pool.run(tasks, [&](Index index, int /*thread*/) { task(index); });
    best = std::max(best, static_cast<double>(tasks) / std::chrono::duration<double>(Clock::now() - start).count());
  }
  return best;
}

}  // namespace

double measure_peak(const Product& product, ThreadPool& pool) {
  constexpr Index kRounds = 250'000;  // About half a millisecond.
  return product.saturate(kRounds) *
         most_tasks_a_second(pool, Index{40} * pool.threads(), [&](Index /*task*/) { product.saturate(kRounds); });
}

double measure_bandwidth(ThreadPool& pool) {
  constexpr Index kPartBytes = Index{4} << 20;
  constexpr Index kParts = 256;  // Larger than any cache.
  const Buffer memory(kParts * kPartBytes);
  pool.run(kParts, [&](Index part, int /*thread*/) { std::memset(memory.data() + part * kPartBytes, 1, kPartBytes); });
  return kPartBytes * most_tasks_a_second(pool, kParts, [&](Index part) {
           [[maybe_unused]] const void* volatile found = std::memchr(memory.data() + part * kPartBytes, 0, kPartBytes);
         });
}

}  // namespace sinew::cpu
