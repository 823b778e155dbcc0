// The user's hard limits on a policy's actions.
#pragma once

#include <span>

#include "processing/processing.h"

namespace sinew {

class ActionLimits {
 public:
  /// An action value that was past a limit.
  struct Excess {
    Index dimension;
    float value;
    const char* limit;  ///< This is the limit's key in the file.
  };

  ActionLimits(const Path& file, const Processing& processing);

  /// Clips the actions, and returns the first value that had to change. `committed` holds the actions that the robot
  /// executes before it gets this chunk.
  std::optional<Excess> clip(Actions& actions, std::span<const double> state, std::span<const float> committed) const;
  bool limits_steps() const { return limits_steps_; }

 private:
  std::vector<double> lowest_;
  std::vector<double> highest_;
  std::vector<double> largest_step_;
  bool limits_steps_ = false;
  bool starts_from_state_ = false;
};

}  // namespace sinew
