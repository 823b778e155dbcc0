// The folder that LeRobot 0.4 and later save.
#pragma once

#include "formats/json.h"
#include "policy/checkpoint.h"
#include "policy/checkpoint_files.h"

namespace sinew::lerobot {

constexpr Index kMaxTokens = 2048;
constexpr const char* kState = "observation.state";
constexpr const char* kAction = "action";

/// Fills in the model's settings, the cameras, and the sizes of state and action.
void read_config(const Json& config, Checkpoint& checkpoint, const Reporter& reporter);

/// Fills in the rest of the processing, from both pipelines and their statistics.
void read_pipelines(CheckpointFiles& files, const Json& config, Checkpoint& checkpoint, const Reporter& reporter);

/// From one file or from shards, under the names that the model builder uses.
models::Weights read_weights(CheckpointFiles& files, models::pi::Version version);

}  // namespace sinew::lerobot
