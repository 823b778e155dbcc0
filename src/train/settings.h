#pragma once

#include "data/selection.h"

namespace sinew::train {

constexpr Index kLargestAutomaticBatch = 256;

/// Holds the flags of `sinew train`. An unset value comes from the checkpoint's config, or is LeRobot's default.
struct Settings {
  std::vector<std::string> datasets;
  std::vector<double> dataset_weights;
  data::Choices choices;
  std::string output;
  Index steps = 0;
  std::uint64_t seed = 0;

  // These settings shape the policy.
  std::optional<Index> horizon;
  std::optional<Index> image_size;
  std::optional<bool> relative_actions;
  std::string normalize_by = "frames";
  std::string dtype;
  Index max_delay = 0;
  std::string modality_config;

  std::string mode;
  bool from_scratch = false;
  Index lora_rank = 16;
  std::optional<double> lora_alpha;

  // These settings shape the batch. A size of 0 asks Sinew to measure the fastest one.
  Index batch_size = 8;
  Index accumulate = 1;
  std::optional<Index> total_batch;
  bool recompute = false;
  bool is_sharded = false;
  Index frame_stride = 1;
  bool shuffles = true;
  bool augments = false;
  int workers = 0;
  std::optional<double> cache_gigabytes;

  std::string validation_episodes;  ///< This is a list of ranges, or a share such as "0.1" or "10%".
  Index validation_frames = 256;

  std::optional<double> learning_rate;
  std::optional<double> final_learning_rate;
  std::optional<Index> warmup_steps;
  std::optional<Index> decay_steps;
  std::optional<double> weight_decay;
  std::optional<double> clip;
  double ema = 0;

  Index save_every = 1000;
  std::optional<Index> keep;
  bool allows_changes = false;
  bool is_dry_run = false;

  double lora_scale() const { return lora_alpha.value_or(lora_rank) / static_cast<double>(lora_rank); }
};

}  // namespace sinew::train
