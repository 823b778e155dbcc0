#include "train/batch_size.h"

#include <bit>

namespace sinew::train {
namespace {

/// Throughput does not vary smoothly with the batch size, because a matmul's kernel changes with its shape. So sizes
/// between the powers of two are tried as well.
bool is_candidate(Index size, const Settings& settings, Index ranks) {
  if (settings.total_batch) return *settings.total_batch % (size * ranks) == 0;
  return size >> std::countr_zero(static_cast<std::uint64_t>(size)) <= (size < 16 ? 3 : 7);
}

/// A host that runs out of memory kills the process, so the memory need is extrapolated from the last two sizes.
class HostMemory {
 public:
  explicit HostMemory(Index ranks_on_host) : limit_(resident_bytes() + available_bytes() / ranks_on_host * 4 / 5) {}

  bool fits(Index size) const { return peak_ + per_sample_ * (size - size_) <= limit_; }

  void note(Index size) {
    const Index peak = peak_resident_bytes();
    per_sample_ = (peak - peak_) / (size - size_);
    peak_ = peak;
    size_ = size;
  }

 private:
  Index limit_;
  Index peak_ = resident_bytes();
  Index size_ = 0;
  Index per_sample_ = 0;
};

}  // namespace

std::vector<BatchTrial> try_batch_sizes(const Job& job, Objective& objective, const Learner& learner) {
  constexpr Index kDistinct = 8;
  constexpr double kNever = 0x1p100;
  data::Decoder decoder;

  const bool is_cpu = learner.device_name == "cpu";
  HostMemory host(learner.ranks_on_host);
  std::vector<BatchTrial> trials;
  std::vector<Example> batch;
  for (Index size = 1; size <= kLargestAutomaticBatch; ++size) {
    batch.push_back(size <= kDistinct ? objective.example(job.draw_at(size - 1), decoder) : batch[size % kDistinct]);
    if (!is_candidate(size, job.settings, learner.ranks)) continue;
    job.reporter.progress("Trying batch sizes", std::log2(size) / std::log2(2 * kLargestAutomaticBatch));
    if (learner.greatest(is_cpu && !host.fits(size) ? 1 : 0) != 0) break;
    objective.stage(batch);
    const nlohmann::json own = learner.ask("measure", {{"count", size}});
    const double seconds = learner.greatest(own.is_null() ? kNever : own.get<double>());
    if (seconds == kNever) break;
    host.note(size);
    trials.push_back({size, static_cast<double>(size) / seconds});
    // A few samples saturate a CPU, and each trial is slow, so stop soon after the best size.
    if (is_cpu && trials.end() - std::ranges::max_element(trials, {}, &BatchTrial::samples_per_second) > 3) break;
  }
  job.reporter.progress("Trying batch sizes", 1);
  if (trials.empty()) {
    throw DeviceFailure("not even one sample fits into " + learner.device_name +
                        "'s memory; try --recompute, --fsdp with several devices, or --mode lora or expert");
  }
  return trials;
}

}  // namespace sinew::train
