#pragma once

#include "graph/backend.h"
#include "policy/checkpoint.h"

namespace sinew {

/// An observation as the model takes it. Absent cameras and prompt padding are left out: the model masks them,
/// and positions count only what is not masked, so the result is the same.
struct Inputs {
  Frame frame;
  Index cameras = 0;
  std::vector<float> patches;
  Tokens tokens;
  std::vector<float> padded_state;
  std::vector<std::string> warnings;

  graph::Counts counts() const { return {cameras, std::ssize(tokens)}; }
};

/// Refuses an observation that does not fit the checkpoint.
Inputs prepare_inputs(const Checkpoint& checkpoint, const Observation& observation);

/// Points into its arguments.
graph::Sample sample_of(const Checkpoint& checkpoint, const Inputs& inputs, std::span<const float> noise,
                        std::vector<void*> outputs);

}  // namespace sinew
