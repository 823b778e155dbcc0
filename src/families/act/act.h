// The files of the ACT family share these declarations.
#pragma once

#include "checkpoints/layout.h"
#include "families/trainable.h"
#include "models/act/act.h"

namespace sinew::act {

/// Fills in the checkpoint, and returns the model's settings. `weights` is called only when they are needed.
models::act::Config load_with(const Loading& loading, const Json& config, bool has_buffers,
                              const std::function<models::Weights&()>& weights);

std::unique_ptr<Trainable> open_for_training(const Loading& loading, const Layout& layout,
                                             const BaseOverrides& overrides);

/// Makes the base's weights from an ImageNet ResNet, apart from the layers that `fit_layers_to_robot` adds.
void add_transformers_to_resnet(const Loading& loading, const Json& config, TrainingBase& base);

/// Starts anew each layer that is missing or was made for another state, action or chunk. Returns those layers' names.
std::vector<std::string> fit_layers_to_robot(const Json& config, Index state_dim, Index action_dim, TrainingBase& base);

}  // namespace sinew::act
