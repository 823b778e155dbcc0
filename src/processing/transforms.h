// Preprocessing and postprocessing are short lists of named transforms.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "processing/plausible.h"

namespace sinew {

/// Holds the values that the transforms of one call work on.
struct Frame {
  std::string prompt;
  std::vector<double> state;
  std::vector<double> anchor;                ///< Relative actions are offsets from this state.
  std::vector<std::vector<double>> actions;  ///< The shape is [horizon][action_dim].
  std::vector<Outlier> outliers;             ///< The transforms add the implausible values that they meet.
};

struct Transform {
  std::string description;
  std::function<void(Frame&)> apply;
  /// Only action transforms have an inverse. It also accepts just the first rows of a chunk.
  std::function<void(Frame&)> undo;
};

/// Gives, for each action column, the index of the state value that it is relative to, if any.
using Anchors = std::vector<std::optional<Index>>;

namespace transforms {

/// Normalises the values in place. If a result is not finite, it fails with a message that uses `name`.
void normalize(const Normalizer& normalizer, std::span<double> values, std::string_view name, bool clips = false);

/// Makes a transform look for outliers first. It checks the state's values from `at` on, which the robot gave from
/// `dimension` on.
Transform watching_state(Transform transform, const Normalizer& statistics, Index at, Index dimension);

/// Normalises the part of the state that starts at `first`.
Transform normalize_state(const Normalizer& normalizer, Index first = 0);
Transform unnormalize_actions(const Normalizer& normalizer);

/// Unnormalises `count` columns from `first` on. The statistics cover either one row or every row of the chunk.
Transform unnormalize_columns(std::string description, const Normalizer& normalizer, Index first, Index count);

Transform end_prompt_with_newline();

Transform remember_state();
Transform add_state(std::string description, const Anchors& anchors);
Transform add_state_to_actions(const Anchors& anchors);

}  // namespace transforms
}  // namespace sinew
