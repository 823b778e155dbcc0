// π0 and π0.5: PaliGemma reads the images and the prompt once, then an action expert turns noise into actions.
#pragma once

#include <string_view>

#include "models/blocks/flow.h"
#include "models/blocks/siglip.h"
#include "runtime/model.h"

namespace sinew::models::pi {

// `build` expects openpi's module paths, without the `vision_model` level.
constexpr std::string_view kPaliGemma = "paligemma_with_expert.paligemma";
constexpr std::string_view kVision = "paligemma_with_expert.paligemma.model.vision_tower";
constexpr std::string_view kProjector = "paligemma_with_expert.paligemma.model.multi_modal_projector";
constexpr std::string_view kLanguage = "paligemma_with_expert.paligemma.model.language_model";
constexpr std::string_view kExpert = "paligemma_with_expert.gemma_expert.model";

constexpr const char* kImagesInput = "images";

constexpr Index kVisionHeads = 16;
constexpr double kRopeBase = 10'000;

enum class Version : std::uint8_t { pi0, pi05 };

/// The settings that cannot be read from the tensors' shapes.
struct Config {
  Version version = Version::pi05;
  Index cameras = 0;
  Index image_size = 224;
  Index max_tokens = 0;
  Index horizon = 50;
  Index padded_state_dim = 32;
  Index padded_action_dim = 32;
  bool round_rope_frequencies = false;
  Flow flow;
};

constexpr std::string_view name_of(Version version) { return version == Version::pi0 ? "pi0" : "pi05"; }

/// Refuses weights that are missing, misshapen or left over.
Model build(const Config& config, Weights& weights);

/// Builds the flow-matching loss from the blocks of `build`.
graph::Graph build_loss(const Config& config, Weights& weights, Index rows_an_image, Index action_dim);

}  // namespace sinew::models::pi
