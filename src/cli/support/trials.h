// The observations and noises on which `verify` and `tune` compare one setting with another.
#pragma once

#include "cli/support/request.h"
#include "data/selection.h"

namespace sinew::cli {

struct TrialArguments : RequestArguments {
  std::vector<std::string> observations;
  std::string dataset;
  data::Choices choices;
  std::optional<Index> frames;
};

/// Adds --observation, and --dataset with its own flags.
void add_trial_flags(CLI::App& command, TrialArguments& arguments);

struct Trials {
  /// Reads the small files before the checkpoint, so that a typing mistake does not wait for a download.
  explicit Trials(const TrialArguments& arguments);

  /// Prepares each observation for a checkpoint. An error names the observation.
  std::vector<Inputs> inputs_for(const Checkpoint& checkpoint) const;

  Options options;       ///< These are the user's options, with the embodiment that the observations name.
  Checkpoint reference;  ///< This is the checkpoint in its own setting.
  std::vector<Observation> observations;
  std::vector<std::string> names;  ///< Each observation is named by its file, or by its place in the dataset.
  std::string sampling_note;       ///< If only some of a dataset's frames are used, this tells the user so.
  std::vector<std::vector<float>> noises;
  Index judged_noises;  ///< Errors are measured on this many noises. The others only show the policy's randomness.
};

}  // namespace sinew::cli
