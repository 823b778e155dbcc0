#pragma once

#include "train/optimizer.h"
#include "train/policy_files.h"

namespace sinew::train {

/// One frame, as the loss takes it.
struct Example {
  Index frame = 0;
  std::vector<std::vector<float>> patches;  ///< By camera.
  std::vector<std::int32_t> tokens;         ///< Places in the job's vocabulary.
  Tensor state;
  std::vector<float> actions;
};

/// A base and a dataset, checked and fitted to each other. Its frames pass through the very processing that is read
/// from the files of the policy-to-be.
class Job {
 public:
  Job(const std::string& checkpoint, const Options& options, Settings settings);

  /// At a position of the seeded stream of frames. Thread-safe.
  Example example_at(Index position, data::Decoder& decoder) const;
  Index frame_at(Index position) const;

  const Settings settings;
  const Options options;
  const Reporter reporter;
  pi::Base base;
  const Optimizer optimizer;
  const data::Dataset dataset;
  const Files files;
  const Checkpoint policy;
  /// The tokens that the dataset's prompts can hold, in order. No other's embedding gets a gradient.
  const std::vector<std::int32_t> vocabulary;

 private:
  mutable WarnOnce warn_;
};

}  // namespace sinew::train
