// ACT: a ResNet reads each camera, a transformer encoder mixes those features with the state, and a decoder reads out
// the whole chunk at once. It takes no prompt and no noise.
#pragma once

#include "models/blocks/resnet.h"
#include "runtime/model.h"

namespace sinew::models::act {

constexpr const char* kImageSizeInput = "image_size";  ///< The vision graph takes this after the pixels.
constexpr const char* kImagesInput = "images";
constexpr const char* kPositionsInput = "positions";  ///< Each image token has a sinusoidal position embedding.

/// The settings that cannot be read from the tensors' shapes.
struct Config {
  Index cameras = 0;
  Index max_image_tokens = 0;  ///< The limit applies to each camera.
  Index robot_state_dim = 0;
  Index environment_state_dim = 0;
  Index horizon = 0;
  Index action_dim = 0;
  Index heads = 0;
  bool dilates = false;
  bool norms_first = false;
  Value (*activation)(Value) = graph::relu;
  double dropout = 0;  ///< Only a loss has dropout.
};

/// The loss takes 0 here to predict as the policy does, from a latent variable of zeros, and otherwise 1.
constexpr const char* kIsTrainingInput = "is_training";

/// Describes the variational encoder, which sums up a chunk of recorded actions in the latent variable.
struct Variational {
  double kl_weight = 0;
  Tensor positions;  ///< The class token, the state and each action have a row.
};

/// Refuses weights that are missing, misshapen or left over.
Model build(const Config& config, Weights& weights);

/// Builds the L1 error of the actions, and the KL divergence if there is a variational encoder. The main graph's second
/// variable then counts the actions that lie within the episode.
GraphPair build_loss(const Config& config, const std::optional<Variational>& variational, Weights& weights);

}  // namespace sinew::models::act
