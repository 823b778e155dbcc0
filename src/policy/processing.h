#pragma once

#include <optional>
#include <string>
#include <vector>

#include "policy/transforms.h"

namespace sinew {

struct Camera {
  std::string name;
  /// What an observation may call it. With no key, it is always masked.
  std::vector<std::string> keys;
  /// A slot that was always masked in training, so that nobody need be told that it is empty.
  bool is_placeholder = false;
  std::optional<Normalizer> normalizer;
};

/// All that stands between an observation and the model, and between the model and the robot.
struct Processing {
  std::vector<Camera> cameras;  ///< In the order in which the model sees them.
  Index state_dim = 0;
  std::string state_dim_source;  ///< For messages.
  Index action_dim = 0;
  Index action_steps = 0;

  std::vector<Transform> before;
  std::vector<Transform> after;

  std::string tokenizer_name;
  bool truncates_prompt = true;

  // For people to read.
  std::string prompt_format = "{prompt}";
  std::vector<Normalizer> statistics;
};

}  // namespace sinew
