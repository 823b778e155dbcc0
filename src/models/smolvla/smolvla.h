// SmolVLA: the first layers of SmolVLM2 read the images, the prompt and the state once, and then a narrower action
// expert turns noise into actions.
#pragma once

#include "models/blocks/flow.h"
#include "models/blocks/siglip.h"
#include "runtime/model.h"

namespace sinew::models::smolvla {

constexpr std::string_view kVision = "vlm_with_expert.vlm.model.vision_model";
constexpr std::string_view kConnector = "vlm_with_expert.vlm.model.connector.modality_projection.proj";
constexpr std::string_view kLanguage = "vlm_with_expert.vlm.model.text_model";
constexpr std::string_view kExpert = "vlm_with_expert.lm_expert";

/// LeRobot rotates with this base, whatever the backbone's config says.
constexpr double kRopeBase = 10'000;

constexpr const char* kImagesInput = "images";
// Only a model that marks its images with special tokens has the next two inputs.
/// For each position, this gives its row among the tokens followed by the images' features.
constexpr const char* kSequenceInput = "sequence";
constexpr const char* kTokenScalesInput = "token_scales";

/// The settings that cannot be read from the tensors' shapes. The defaults are those of the published model.
struct Config {
  Index cameras = 0;
  Index image_size = 512;
  Index max_tokens = 48;  ///< This includes any special tokens around the images.
  bool marks_images = false;
  Index horizon = 50;
  Index padded_state_dim = 32;
  Index padded_action_dim = 32;
  /// The expert has self-attention in every so many of the backbone's layers, and cross-attention in the others. With
  /// 0, it has only cross-attention.
  Index self_attention_every = 2;
  Flow flow;

  Index vision_heads = 12;
  Index head_dim = 64;
  float epsilon = 1e-5F;

  Tensor patch_positions;  ///< Gives each patch's row of the position table, unless that is its own index.
  Tensor patch_blocks;     ///< Lists the patches block by block, where each block becomes one token.
};

/// Refuses weights that are missing, misshapen or left over.
Model build(const Config& config, Weights& weights);

/// Builds the flow-matching loss from the blocks of `build`.
graph::Graph build_loss(const Config& config, Weights& weights, Index rows_an_image, Index action_dim);

}  // namespace sinew::models::smolvla
