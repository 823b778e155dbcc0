// The training loop reaches a model family only through this interface.
#pragma once

#include "checkpoints/lerobot/base_settings.h"
#include "checkpoints/lerobot/writer.h"
#include "checkpoints/loading.h"
#include "formats/safetensors.h"

namespace sinew {

/// The user may change these settings of a base model before fine-tuning it.
struct BaseOverrides {
  std::optional<Index> horizon;
  std::string dtype;
  Index max_delay = 0;  ///< Real-time chunking is trained for delays of up to this many actions.
};

/// The checkpoint that fine-tuning starts from. Its robot does not matter, so it needs no statistics.
struct TrainingBase {
  Path folder;
  models::Weights weights{{}};
  Path tokenizer_file;
  lerobot::BaseSettings lerobot;  ///< These settings stay empty for another framework's checkpoint.

  Index horizon = 0;
  Index max_state_dim = 0;
  Index max_action_dim = 0;
  std::string dtype;             ///< The trained weights are saved in "float32" or "bfloat16".
  std::string normalization;     ///< This mode, such as "MEAN_STD", applies unless the base's config names another.
  std::string token_embeddings;  ///< This weight is the embedding table, of which only the rows in use are trained.

  std::string default_mode = "full";
  bool takes_relative_actions = true;
  /// The loss leaves out the actions past the end of an episode, and those that real-time chunking pins.
  bool masks_loss = false;
  Index max_delay = 0;
  /// A bare backbone lacks these weights, so each starts at random with this standard deviation.
  std::map<std::string, double> fresh_weights;
};

/// The time of flow matching is drawn as `offset + scale * Beta(alpha, 1)`.
struct TimeDistribution {
  std::string input;  ///< The loss graph's input of this name takes it.
  double alpha;
  double scale;
  double offset;
};

/// A base model that is being fine-tuned. Weights have the names that the model builder uses.
class Trainable {
 public:
  virtual ~Trainable() = default;

  TrainingBase base;

  /// Makes room for a state and actions of these sizes. That discards weights, so it is for training from scratch.
  virtual void widen(Index state_dim, Index action_dim) = 0;
  /// Returns all files of the fine-tuned checkpoint except its weights.
  virtual lerobot::Files policy_files(const lerobot::TrainingData& data) const = 0;
  /// Loads a folder of those files around the base's weights, so that examples pass through the very processing that
  /// will serve. The methods below may be called only after this one.
  virtual void load_policy(const Loading& loading) = 0;

  /// Builds the graph whose output holds the values that are averaged into a sample's loss.
  virtual graph::Graph loss_graph(const PolicyDefinition& policy) = 0;
  /// Adds an example's normalised actions to its observation's inputs.
  virtual void add_targets(const std::vector<std::vector<double>>& actions, Feed& feed) const = 0;
  virtual TimeDistribution time_distribution() const = 0;
  /// Returns texts that between them hold every token that the state can add to a prompt.
  virtual std::vector<std::string> state_texts() const { return {}; }

  /// Tells whether a weight is trained in the mode "full", "frozen-vision", "expert" or "lora".
  virtual bool is_trained(const std::string& weight, std::string_view mode) const = 0;
  /// Tells whether one of the transformers' linear layers gets a LoRA adapter.
  virtual bool takes_lora(const std::string& layer) const = 0;
  /// Returns the constant that fills a weight when training from scratch, or nothing for one that starts at random.
  virtual std::optional<float> initial_value(const std::string& weight, const Dims& dims) const = 0;

  /// Converts the weights to the names and types in which upstream loads them.
  virtual TensorMap stored_weights(const TensorMap& weights) const = 0;
};

}  // namespace sinew
