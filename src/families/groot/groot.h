// The files of the GR00T family share these declarations.
#pragma once

#include "checkpoints/isaac_groot/processor.h"
#include "checkpoints/layout.h"
#include "checkpoints/loading.h"
#include "families/groot/images.h"
#include "families/trainable.h"
#include "models/groot/groot.h"

namespace sinew::groot {

constexpr Index kMaxTextTokens = 512;

void load_from_isaac_groot(const Loading& loading, const Json& config);
void load_from_lerobot(const Loading& loading, const Json& config);

using WeightSource = std::function<models::Weights()>;
using LossBuilder = std::function<graph::Graph(const models::groot::LossConfig&, models::Weights&)>;
/// Loads Isaac-GR00T's files with weights from elsewhere. Returns a builder of that very model's loss.
LossBuilder load_around_weights(const Loading& loading, const Json& config, const WeightSource& weights);
std::unique_ptr<Trainable> open_for_training(const Loading& loading, const Layout& layout,
                                             const BaseOverrides& overrides);

/// `config` is Isaac-GR00T's config.json.
inline bool is_n1_7(const Json& config) { return config["model_type"].string() == "Gr00tN1d7"; }
isaac_groot::Processor read_processor(const Loading& loading, bool is_n1_7);
/// Returns a JSON object with the embodiment ids that Isaac-GR00T falls back on.
std::string_view built_in_ids(bool is_n1_7);

/// Returns the choice of --preprocessing, if the user made one.
std::optional<bool> chosen_letterbox(const Options& options);
/// Records the image pipeline and the limit on the prompt, for the user to see.
void describe_inputs(const ImagePipeline& images, Processing& processing);

/// Returns the transform that lower-cases the prompt and drops its punctuation.
Transform formalize_prompt();

/// Fills in the inputs that interleave the text with the images, from the chat's tokens.
void feed_chat(std::int32_t image_token, Inputs& inputs);

// The declarations below are for N1.6.

/// Holds the backbone's settings that no checkpoint records. The defaults are those of N1.6's only backbone.
struct Backbone {
  Path config_file;  ///< The path is empty if no config was found.
  Index vision_width = 1152;
  Index vision_heads = 16;
  Index width = 2048;
  models::QwenConfig language{.layers = 28, .rope_base = 1e6, .epsilon = 1e-6F};
  std::int32_t image_token = 151669;
};

/// Finds the backbone's config, and loads its tokenizer into the checkpoint.
Backbone read_backbone(const Loading& loading);

constexpr std::string_view kSystemTurn = "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n";

/// Adds the transform that puts the prompt into the chat template, with a mark such as `<image-1>` for each camera.
void add_chat_transform(Processing& processing);

std::unique_ptr<InputBuilder> make_input_builder(const ImagePipeline& images, const Model& model,
                                                 std::int32_t image_token);

}  // namespace sinew::groot
