#pragma once

#include <atomic>

#include "data/prefetcher.h"
#include "runtime/dumper.h"
#include "train/batch_size.h"
#include "train/run_folder.h"

namespace sinew::train {

struct StepReport {
  Index step = 0;
  double loss = 0;
  double samples_per_second = 0;
  double seconds_left = 0;
};

struct RunHooks {
  std::function<void(const StepReport&)> on_step;
  /// The first rank calls this with each checkpoint that is saved on schedule, and logs what it returns.
  std::function<Scalars(Index step, const Path& policy_folder)> measure;
  /// The first rank calls this once a checkpoint is saved and measured.
  std::function<void()> on_save;
};

/// One rank of a run. A step takes the next `total_batch` frames of the stream, and each rank its own part of those. So
/// neither the number of ranks nor the size of a micro-batch changes what is computed.
class Trainer {
 public:
  /// Resumes from the newest checkpoint in the output folder, if there is one.
  Trainer(Job& job, const Learner& learner, const std::optional<trace::DumpSettings>& dumping);

  /// Trains until the last step, or until `must_stop` is set on any rank. The step at which it stops is saved.
  void run(const RunHooks& hooks, const std::atomic<bool>& must_stop);

  const Position& position() const { return position_; }
  Path policy_folder(Index step) const { return folder_.policy_folder(step); }
  const FrozenCache* cache() const { return objective_.cache(); }
  Index trained_values() const;
  const std::vector<BatchTrial>& trials() const { return trials_; }
  /// Returns the throughput of all ranks together, leaving out the first step and the time spent saving.
  double samples_per_second() const {
    return timed_seconds_ > 0 ? static_cast<double>(timed_steps_ * position_.total_batch) / timed_seconds_ : 0;
  }

 private:
  void load_state();
  void check_fused_operators();
  void choose_batch();
  /// Runs one step. Returns Python's report of it, and the seconds spent waiting for data.
  std::pair<nlohmann::json, double> step(data::Prefetcher<Example>& examples, bool must_stop);
  void finish_dump();
  [[noreturn]] void refuse_step(const nlohmann::json& result);
  /// Saves a checkpoint, unless the current step already has one.
  void save();
  /// Returns the measurements of the checkpoint that it saves.
  Scalars save_and_measure(const RunHooks& hooks);

  Job& job_;
  const Learner& learner_;
  RunFolder folder_;
  std::unique_ptr<Dumper> dumper_;
  Objective objective_;
  Position position_;
  Index saved_step_ = position_.step;
  /// This rank owns the state tensors with these kinds and names.
  std::vector<std::pair<std::string, std::string>> owned_;
  std::vector<BatchTrial> trials_;
  Index timed_steps_ = 0;
  double timed_seconds_ = 0;
};

/// Returns the number of data-loading threads for each rank on a host.
int workers_for(const Settings& settings, Index ranks_on_host);

}  // namespace sinew::train
