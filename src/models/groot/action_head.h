// The parts of the model that GR00T N1.6 and N1.7 share.
#pragma once

#include "models/groot/groot.h"

namespace sinew::models::groot {

constexpr float kEpsilon = 1e-5F;

struct Inputs {
  Value noise;
  Value images;
  Value state;
  Value tokens;
  Value sequence;
  Value text_positions;
  Value image_positions;

  /// Puts the rows of the text and of the images into the order of the chat.
  Value interleaved(Value text, Value pictures) const { return gather(graph::join_rows({text, pictures}), sequence); }
};

/// `images` is the number of tokens of all images together.
Inputs declare_inputs(graph::Builder& g, graph::Length images, Index width, const Config& config);

/// The embodiment-specific layers are stored as [embodiments, in, out]. The chosen embodiment's weights become ordinary
/// linear layers, and the others are never read.
void choose_embodiment(Weights& weights, Index row);

/// Turns the noise into actions, given the backbone's features of the chat. For a loss, it returns their errors.
Value action_head(const Scope& w, Value features, const Inputs& in, const Config& config);

}  // namespace sinew::models::groot
