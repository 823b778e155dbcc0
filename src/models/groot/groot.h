// GR00T N1.6: SigLIP2 and the first layers of Qwen3 read the images and the prompt once, then a diffusion
// transformer turns noise into actions.
#pragma once

#include "models/blocks/qwen.h"
#include "models/model.h"

namespace sinew::models::groot {

constexpr std::string_view kVision = "backbone.model.vision_model.vision_model";
constexpr std::string_view kLanguage = "backbone.model.language_model.model";

constexpr Index kPatch = 14;        ///< Pixels along a patch's side.
constexpr Index kTokenPatches = 4;  ///< A block of 2x2 patches becomes one token.

struct Config {
  Index embodiment = 0;  ///< Its row in the weights that each embodiment has for itself.
  Index cameras = 0;
  Index max_image_tokens = 0;  ///< Of one camera.
  Index max_text_tokens = 0;

  Index vision_heads = 0;
  QwenConfig language;
  bool norms_context = true;

  Index horizon = 0;
  Index padded_state_dim = 0;
  Index padded_action_dim = 0;
  bool adds_positions = true;
  Index dit_layers = 0;
  Index dit_heads = 0;
  Index dit_head_dim = 0;
  /// One in so many cross-attention blocks sees the text, and the others the images. With 0, each sees both.
  Index text_every = 0;
  Index steps = 0;
  Index time_buckets = 0;
};

/// The vision graph's inputs, in order. Its variable is the image's tokens.
enum VisionInput : std::uint8_t {
  kPatches,          ///< A row for each, in the order (y, x, channel).
  kPositionWeights,  ///< For each patch, how it blends the rows of the position table.
  kBlocks,           ///< The patches' rows, block by block.
};

/// The main graph's first inputs, in order. Its variables are each camera's tokens, and the tokens of the text.
enum Input : std::uint8_t {
  kNoise,
  kImages,
  kState,
  kTokens,    ///< Of the text alone.
  kSequence,  ///< For each position, its row among the text's and then the images' tokens.
  kTextPositions,
  kImagePositions,
};

/// Refuses weights that are missing, misshapen or left over.
Model build(const Config& config, Weights& weights);

}  // namespace sinew::models::groot
