#pragma once

#include "cli/commands.h"
#include "cli/report.h"
#include "trace/session.h"

namespace sinew::cli {

/// Profiles the steps that a command takes while this lives, if its flags ask for that.
class Profiling {
 public:
  /// Refuses a folder that holds these steps already.
  Profiling(const Arguments& arguments, std::string_view role, Index rank = 0, Index first_step = 0);

  /// What the simulators need to profile their role, or null.
  Report ask_for_rollouts();
  /// Saves what is open.
  void stop();
  /// Says what was saved, and analyses it. With several ranks, the first does that once all have stopped.
  void conclude();

 private:
  Path folder_of(std::string_view role, const trace::ToolSettings& tool) const;
  void check_unused(const Path& folder, const std::string& start, Index first_step) const;
  void join_rollouts(const trace::Settings& settings) const;

  const Arguments& arguments_;
  std::string tool_;
  std::optional<trace::Session> session_;
  bool has_rollouts_ = false;
};

}  // namespace sinew::cli
