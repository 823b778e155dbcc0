// The training loop reaches a model family only through this interface.
#pragma once

#include "checkpoints/lerobot/base_settings.h"
#include "checkpoints/lerobot/writer.h"
#include "checkpoints/loading.h"
#include "families/optimizer_defaults.h"
#include "formats/safetensors.h"

namespace sinew {

/// The user may change these settings of a base model before fine-tuning it.
struct BaseOverrides {
  std::optional<Index> horizon;
  std::string dtype;
  Index max_delay = 0;  ///< Real-time chunking is trained for delays of up to this many actions.
  std::optional<Index> image_size;
};

/// GR00T is fine-tuned for one embodiment, of which its base may already know something.
struct BaseEmbodiment {
  std::string tag;
  Index max_horizon = 0;
  std::optional<Json> modalities;  ///< This is the embodiment's entry among the processor's modality configs.
  std::optional<Json> statistics;
};

/// The checkpoint that fine-tuning starts from. Its robot does not matter, so it needs no statistics.
struct TrainingBase {
  Path folder;
  models::Weights weights{{}};
  Path tokenizer_file;
  lerobot::BaseSettings lerobot;  ///< These settings stay empty for another framework's checkpoint.
  std::optional<BaseEmbodiment> embodiment;
  OptimizerDefaults optimizer;

  Index horizon = 0;
  Index max_state_dim = 0;
  Index max_action_dim = 0;
  std::string dtype;             ///< The trained weights are saved in "float32" or "bfloat16".
  std::string normalization;     ///< This mode, such as "MEAN_STD", applies unless the base's config names another.
  std::string token_embeddings;  ///< This weight is the embedding table, of which only the rows in use are trained.

  std::string default_mode = "full";
  bool has_expert = true;  ///< The modes "expert" and "lora" need one.
  bool takes_relative_actions = true;
  bool takes_image_size = false;
  bool normalizes_images = false;
  /// The layers that depend on the robot are not padded, so they are always resized to it.
  bool takes_any_robot = false;
  /// The loss leaves out the actions past the end of an episode, and those that real-time chunking pins.
  bool masks_loss = false;
  Index max_delay = 0;
  /// A bare backbone lacks these weights, so each starts at random with this standard deviation.
  std::map<std::string, double> fresh_weights;
};

/// The time of flow matching is drawn as `offset + scale * Beta(alpha, 1)`.
struct TimeDistribution {
  double alpha = 1.5;
  double scale = 0.999;
  double offset = 0.001;
};

struct TrainingData : lerobot::TrainingData {
  /// Only GR00T has these two: its modality config, and the statistics of each of its groups.
  std::optional<Json> modalities;
  std::optional<Json> group_statistics;
};

/// The part of an example that only its loss takes.
struct LossTarget {
  const std::vector<std::vector<double>>& actions;  ///< They are normalised.
  Index recorded;                                   ///< This many of the actions lie within the episode.
  std::uint64_t seed;  ///< Dropout is drawn from this seed. It is 0 in validation, which has none.
};

/// These factors scale one weight's learning rate and weight decay.
struct Tuning {
  double rate = 1;
  double decay = 1;
};

/// A base model that is being fine-tuned. Weights have the names that the model builder uses.
class Trainable {
 public:
  virtual ~Trainable() = default;

  TrainingBase base;

  /// Makes room for a state and actions of these sizes, which discards the weights that depend on them.
  virtual void widen(Index state_dim, Index action_dim) = 0;
  /// Returns all files of the fine-tuned checkpoint except its weights.
  virtual lerobot::Files policy_files(const TrainingData& data) const = 0;
  /// Loads a folder of those files around the base's weights, so that examples pass through the very processing that
  /// will serve. The methods below may be called only after this one.
  virtual void load_policy(const Loading& loading) = 0;

  /// Builds the loss, which is the sum of the means of the main graph's outputs. The first output has a row for each
  /// action.
  virtual GraphPair loss_graphs(const PolicyDefinition& policy) = 0;
  /// Adds the loss's own inputs to those of the example's observation.
  virtual void add_targets(const LossTarget& target, Feed& feed) const = 0;
  virtual TimeDistribution time_distribution() const { return {}; }
  /// Returns texts that between them hold every token that the state can add to a prompt.
  virtual std::vector<std::string> state_texts() const { return {}; }

  /// Tells whether a weight is trained in the mode "full", "frozen-vision", "expert" or "lora".
  virtual bool is_trained(const std::string& weight, std::string_view mode) const = 0;
  /// Tells whether one of the transformers' linear layers gets a LoRA adapter.
  virtual bool takes_lora(const std::string& /*layer*/) const { return false; }
  virtual Tuning tuning_of(const std::string& /*weight*/) const { return {}; }
  /// Returns the constant that fills a weight when training from scratch, or nothing for one that starts at random.
  virtual std::optional<float> initial_value(const std::string& weight, const Dims& dims) const;
  /// Returns the number of inputs that each output of a weight sums, which scales its random start.
  virtual Index fan_in(const std::string& /*weight*/, const Dims& dims) const { return count_of(dims) / dims[0]; }

  /// Converts the weights to the names and types in which upstream loads them.
  virtual TensorMap stored_weights(const TensorMap& weights) const = 0;
};

/// Pads the actions with zeros, to these numbers of rows and columns.
Tensor padded_actions(const std::vector<std::vector<double>>& actions, Index rows, Index columns);

}  // namespace sinew
