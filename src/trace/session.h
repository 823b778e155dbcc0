// Profiles a command. The engine marks its steps and phases, which costs one pointer check when no session is active.
#pragma once

#include <memory>

#include "base/reporter.h"
#include "trace/settings.h"

namespace sinew::trace {

class Recorder;

/// A profiler. All calls come from the thread that runs the steps.
class Tool {
 public:
  virtual ~Tool() = default;
  /// Starts the warm-up, which lasts until `record`. `output` is the file's path without an extension.
  virtual void open(const Path& output) = 0;
  virtual void record() = 0;
  /// Stops, and saves anything that was recorded.
  virtual void close() = 0;

  virtual void begin(std::string name) = 0;
  virtual void end() = 0;
  /// This is called between recorded steps. It returns false if the tool must be closed to free its memory.
  virtual bool has_room(Index steps) = 0;
  virtual Recorder* recorder() { return nullptr; }
};

/// Profiles one role of one rank. While it lives, it is the process's active session.
class Session {
 public:
  /// Each output file is named by `stem` and its first step.
  Session(Settings settings, std::unique_ptr<Tool> tool, Path stem, Index first_step, Reporter reporter);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

 private:
  friend class Step;
  friend class Phase;
  friend void end_steps();
  friend Recorder* active_recorder();

  void begin_step();
  void end_step();
  void close();
  /// Turns an exception into a warning, because a profiler's failure must not stop a robot's server or a long run.
  template <class Work>
  void guarded(const Work& work) noexcept;

  Settings settings_;
  std::unique_ptr<Tool> tool_;
  Path stem_;
  Reporter reporter_;
  Index step_;
  Action action_ = Action::none;
  bool is_open_ = false;
  bool has_failed_ = false;
  Index in_window_ = 0;
};

/// Marks one call of the policy, or one step of the optimiser.
class Step {
 public:
  Step();
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  ~Step();
};

class Phase {
 public:
  explicit Phase(std::string_view name);
  Phase(const Phase&) = delete;
  Phase& operator=(const Phase&) = delete;
  ~Phase();
};

/// Tells whether any steps of this process may be recorded.
bool has_session();

/// Saves any open recording. The thread that ran the steps must call it before it ends.
void end_steps();

/// Returns Sinew's own profiler if it is recording a step on this thread, and otherwise null.
Recorder* active_recorder();

}  // namespace sinew::trace
