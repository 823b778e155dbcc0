// Writes all files of a LeRobot checkpoint except its weights, in the form of LeRobot 0.5.1.
#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>

#include "base/error.h"
#include "base/tensor.h"

namespace sinew::lerobot {

/// The contents of files, by name.
using Files = std::map<std::string, std::string>;

/// Describes how a trained policy maps a dataset's states and actions to the model's.
struct Normalization {
  using Statistics = std::map<std::string, std::vector<float>>;

  std::string state_mode;
  std::string action_mode;
  bool is_relative = false;
  std::vector<std::string> action_names;
  std::vector<std::string> absolute_joints;
  Statistics state;
  Statistics action;
};

/// A checkpoint records these facts about its training data.
struct TrainingData {
  /// Each camera has its name in the dataset, and its shape with the channels first.
  std::vector<std::pair<std::string, Dims>> cameras;
  Index state_dim = 0;
  Index action_dim = 0;
  Normalization normalization;
  std::string mode;    ///< The mode of training decides which weights are frozen.
  std::string device;  ///< LeRobot is to load the policy on this kind of device.
};

/// Returns the config's name for a dataset's camera. LeRobot's pipelines pass on only what starts with "observation.".
std::string camera_name(const std::string& in_dataset);

/// Returns the entries with which the config.json of every policy starts.
nlohmann::ordered_json start_config(std::string_view type, const TrainingData& data);

/// Describes the steps with which a family's preprocessor writes and tokenises the prompt.
struct PromptSteps {
  std::string prompt_step;  ///< This step comes just before the tokenizer's.
  Index max_tokens;
  std::string tokenizer_name;
  Path tokenizer_file;
};

/// Returns the config, both pipelines and their statistics, and the tokenizer if the policy reads a prompt.
Files policy_files(const nlohmann::ordered_json& config, const TrainingData& data,
                   const std::optional<PromptSteps>& prompt);

void write_files(const Path& folder, const Files& files);

}  // namespace sinew::lerobot
