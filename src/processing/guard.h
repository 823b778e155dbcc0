// Notices observations and actions that are valid but implausible, so that they cannot move a robot unnoticed.
#pragma once

#include "processing/alarms.h"
#include "processing/definition.h"
#include "processing/ensemble.h"

namespace sinew {

/// Watches one robot's calls. In the mode `refuse`, an alarm throws Error.
class Guard {
 public:
  /// A warning starts with `robot`, if that is not empty.
  Guard(const PolicyDefinition& policy, Alarms& alarms, std::string robot = "")
      : policy_(policy), alarms_(alarms), robot_(std::move(robot)) {}

  void check(const Inputs& inputs);
  /// Converts the model's output to robot units, checks the actions, and applies the user's limits.
  Actions actions_from(std::span<const float> padded, const Inputs& inputs);
  /// Applies the user's limits to actions that have changed since `actions_from`.
  void limit(Actions& actions, const Inputs& inputs);

  /// Forgets the cameras' earlier images.
  void reset() { cameras_.clear(); }
  /// Raises no more alarms, for a caller that makes up its inputs. The user's limits still apply.
  void mute() { is_muted_ = true; }
  /// Returns how many alarms this guard has raised.
  Index raised() const { return raised_; }

 private:
  struct CameraHistory {
    std::uint64_t signature = 0;
    std::vector<double> state;  ///< The state when the image was last new, or when the robot last moved.
    Index moves = 0;            ///< The robot has moved this many times since the image was last new.
  };

  void check_outliers(Check check, const std::vector<Outlier>& outliers);
  void check_prompt(const std::string& prompt);
  void check_cameras(const Inputs& inputs);
  void raise(Check check, const std::string& camera, const std::string& message);
  void refuse_if_asked();

  const PolicyDefinition& policy_;
  Alarms& alarms_;
  std::string robot_;
  std::map<std::string, CameraHistory> cameras_;
  bool is_muted_ = false;
  Index raised_ = 0;
  std::string refusal_;
};

/// All that a policy remembers of one robot's earlier calls.
struct RobotHistory {
  Guard guard;
  TemporalEnsemble ensemble;

  /// Returns the chunk that the robot gets, which differs only with temporal ensembling.
  Actions finish(const Processing& processing, Actions chunk, const Inputs& inputs, Index elapsed_steps) {
    if (!processing.ensemble_coefficient) return chunk;
    chunk = ensemble.update(processing, std::move(chunk), elapsed_steps);
    guard.limit(chunk, inputs);
    return chunk;
  }

  void start_episode() {
    guard.reset();
    ensemble.reset();
  }
};

}  // namespace sinew
