// Turns a base model's weights into those that are trained, and the trained ones into a checkpoint's.
#pragma once

#include "families/trainable.h"

namespace sinew::train {

constexpr std::string_view kLoraDown = ".lora_A";
constexpr std::string_view kLoraUp = ".lora_B";

/// Returns a deferred tensor that is uniformly distributed around 0, with this standard deviation.
Tensor random_tensor(const Dims& dims, double deviation, std::uint64_t seed, const std::string& name);

/// Replaces the base's weights by fresh ones of the same shapes, for training from scratch.
void randomize(Trainable& trainable, std::uint64_t seed);

/// Draws the weights that a bare backbone lacks. They are the same for every seed, as a base model's would be.
void start_fresh_weights(TrainingBase& base);

/// Returns the embedding table's rows for these tokens, and then a row of ones. That row never gets a gradient, so it
/// shows what weight decay would have done to all the other rows.
Tensor rows_in_use(const Tensor& table, const std::vector<std::int32_t>& tokens);

/// Returns the base's weights with the trained ones laid over or merged into them, as the checkpoint stores them.
TensorMap policy_weights(const Trainable& trainable, const TensorMap& trained, const std::vector<std::int32_t>& tokens,
                         double lora_scale);

}  // namespace sinew::train
