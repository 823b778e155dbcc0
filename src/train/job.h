#pragma once

#include "runtime/loss.h"
#include "train/optimizer.h"
#include "train/training_data.h"

namespace sinew::train {

/// Names one use of a frame, with what is random about it apart from the noise.
struct Draw {
  const data::Mixture* episodes;
  Index frame;
  std::optional<Index> cache_key;
  Index pinned_actions = 0;                   ///< Real-time chunking gives the model this many of the first actions.
  std::uint64_t dropout_seed = 0;             ///< It is 0 for a draw without dropout.
  std::optional<std::uint64_t> augmentation;  ///< This seeds the changes to the images.
};

/// One frame as the loss takes it. Its tokens are indices into the job's vocabulary.
struct Example : LossInputs {
  std::optional<Index> cache_key;
  std::vector<Size> image_sizes;
  bool has_frozen_results = false;
};

/// A base model and its datasets, checked and fitted to each other. The frames pass through the very processing that is
/// read from the files of the policy that is being trained.
class Job {
 public:
  Job(const std::string& checkpoint, const Options& options, const Settings& settings);

  /// Returns the draw at a position of the seeded stream of frames.
  Draw draw_at(Index position) const;
  /// Returns the same draws in every run, spread evenly over the validation episodes.
  std::vector<Draw> validation_draws(Index most) const;

  /// Several threads may call these at once.
  Example example(const Draw& draw, data::Decoder& decoder) const;
  /// The images' sizes can change the other inputs. If none are given, they are those that the dataset states.
  Example example_without_images(const Draw& draw, const std::vector<Size>& sizes = {}) const;
  /// Returns the frame's observation, with the policy's names for the cameras.
  Observation observation(const Draw& draw, data::Decoder& decoder) const;
  /// Returns the factor that turns the mean over all actions of these draws into the mean over those that count.
  double loss_scale(std::span<const Draw> draws) const;

  /// The first dataset gives the names and the sizes.
  const data::Dataset& dataset() const { return episodes.training.first(); }

  const Options options;
  const Reporter reporter;
  const std::unique_ptr<Trainable> trainable;
  const TrainingBase& base;
  const Settings settings;
  const Optimizer optimizer;
  const Episodes episodes;
  const lerobot::Files files;
  const Checkpoint policy;
  /// The datasets' prompts can hold only these tokens, which are sorted. No other token's embedding gets a gradient.
  const std::vector<std::int32_t> vocabulary;

 private:
  Example example_of(const Draw& draw, const Observation& observation, bool renders) const;
  /// Replaces the tokens by their places in the vocabulary.
  void renumber_tokens(Feed& feed) const;
  void add_targets(const Draw& draw, Frame& frame, Feed& feed) const;

  mutable WarnOnce warn_;
};

}  // namespace sinew::train
