// GR00T: a vision tower and the first layers of Qwen3 read the images and the prompt once, then a diffusion transformer
// turns noise into actions. The tower is SigLIP2 in N1.6, and that of Qwen3-VL in N1.7.
#pragma once

#include "models/blocks/dit.h"
#include "models/blocks/qwen.h"
#include "runtime/model.h"

namespace sinew::models::groot {

// The next four constants describe N1.6.
constexpr std::string_view kVision = "backbone.model.vision_model.vision_model";
constexpr std::string_view kLanguage = "backbone.model.language_model.model";
constexpr Index kPatch = 14;        ///< A patch's side has this many pixels.
constexpr Index kTokenPatches = 4;  ///< A block of 2x2 patches becomes one token.

struct LossConfig {
  Index horizon = 0;  ///< Only the robot's own rows and dimensions of the padded chunk count.
  Index action_dim = 0;
  BlockDropout dit_dropout;
  BlockDropout context_dropout;
};

struct Config {
  Index embodiment = 0;  ///< Selects a row of the weights that are stored for each embodiment.
  Index cameras = 0;
  Index max_image_tokens = 0;  ///< The limit applies to each camera.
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
  /// Every `text_every`-th cross-attention block attends to the text, and the others to the images. With 0, every block
  /// attends to both.
  Index text_every = 0;
  Index steps = 0;
  Index time_buckets = 0;

  /// If this is set, the main graph gives the squared errors of flow matching, and not the actions.
  std::optional<LossConfig> loss;
};

// N1.6's vision graph takes these inputs after the patches.
constexpr const char* kPositionWeightsInput = "position_weights";  ///< Each patch blends rows of the position table.
constexpr const char* kBlocksInput = "blocks";                     ///< Lists the patches' rows, block by block.

// The main graph takes these inputs beside the noise, the state and the text's tokens.
constexpr const char* kImagesInput = "images";
/// For each position, this gives its row among the text's tokens followed by the images' tokens.
constexpr const char* kSequenceInput = "sequence";
constexpr const char* kTextPositionsInput = "text_positions";
constexpr const char* kImagePositionsInput = "image_positions";

/// The loss takes two factors here, each 0 or 1, for dropout of the state and of its embedding.
constexpr const char* kKeepsStateInput = "keeps_state";

/// Refuses weights that are missing, misshapen or left over.
Model build_n1_6(const Config& config, Weights& weights);

}  // namespace sinew::models::groot
