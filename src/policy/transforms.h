// Processing before and after the model, as short lists of named transforms.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "policy/normalizer.h"

namespace sinew {

/// What the transforms of one call work on.
struct Frame {
  std::string prompt;
  std::vector<float> state;
  std::vector<float> anchor;   ///< The state that actions are relative to.
  std::vector<float> actions;  ///< [horizon, action_dim]
};

struct Transform {
  std::string description;
  std::function<void(Frame&)> apply;
};

namespace transforms {

Transform normalize_state(const Normalizer& normalizer);
Transform unnormalize_actions(const Normalizer& normalizer);

/// π0's prompt.
Transform end_prompt_with_newline();
/// π0.5's prompt, with the state in 256 bins on [-1, 1).
Transform write_state_into_prompt();

Transform remember_state();
/// Adds the remembered state's value to each action column whose entry in `relative` is set.
Transform add_state_to_actions(const std::vector<bool>& relative);

}  // namespace transforms
}  // namespace sinew
