// The files of the SmolVLA family share these declarations.
#pragma once

#include "checkpoints/backbone_files.h"
#include "checkpoints/layout.h"
#include "families/trainable.h"
#include "models/smolvla/smolvla.h"

namespace sinew::smolvla {

/// Collects the settings that loading finds in a checkpoint, besides its Processing.
struct Setup {
  models::smolvla::Config config;
  bool resizes = true;
  Index patch = 0;  ///< A patch's side has this many pixels.
  Index tokens_an_image = 0;
  Index empty_cameras = 0;
  Index max_prompt_tokens = 0;
  bool truncates_prompt = true;
  bool keeps_prompt_end = true;  ///< A prompt that is too long loses its start, and not its end.
  /// transformers 4.57 gives each patch the position before its own, if the vision tower runs in float32.
  bool shifts_positions = false;
};

constexpr const char* kTable = "vlm_with_expert.vlm.model.text_model.embed_tokens.weight";
constexpr const char* kTextHead = "vlm_with_expert.vlm.lm_head.weight";
/// The config of a policy that Sinew trained has this among its tags.
constexpr const char* kTrainedTag = "sinew";

/// Loads a LeRobot folder, but takes the weights from a function, which it calls only once the tokenizer is found.
models::smolvla::Config load_with(const Loading& loading, const Json& config, bool has_buffers,
                                  const std::function<models::Weights&()>& weights);

std::unique_ptr<Trainable> open_for_training(const Loading& loading, const Layout& layout,
                                             const BaseOverrides& overrides);
/// Reads a SmolVLM's weights into the base, and adds those of a new action expert as `config` describes it.
void add_expert_to_backbone(const Loading& loading, const Json& backbone, const Json& config, TrainingBase& base);

BackboneFiles find_backbone(const Loading& loading, const Json& config);
/// Loads the tokenizer. `named` is the one that the preprocessor names, if it names one.
void load_tokenizer(const Loading& loading, const BackboneFiles& backbone, const std::optional<std::string>& named,
                    Setup& setup);
/// Fills in the settings that come from the backbone's config and from the vision tower's shapes.
void read_backbone(const Loading& loading, BackboneFiles& backbone, models::Weights& weights, Setup& setup);

/// The special tokens that stand before an image, and then the one that stands after it.
constexpr std::string_view kImageMarks = "<fake_token_around_image><global-img><fake_token_around_image>";
constexpr Index kMarksAnImage = 3;

std::unique_ptr<InputBuilder> make_input_builder(const Setup& setup, const Model& model);

}  // namespace sinew::smolvla
