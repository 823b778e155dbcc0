// Profiling a command. The engine marks its steps and phases, which costs one look at a pointer unless a session is on.
#pragma once

#include <memory>

#include "base/reporter.h"
#include "trace/settings.h"

namespace sinew::trace {

class Recorder;

/// A profiler. All calls come from the thread that takes the steps.
class Tool {
 public:
  virtual ~Tool() = default;
  /// `output` has no extension yet. It warms up until `record`.
  virtual void open(const Path& output) = 0;
  virtual void record() = 0;
  /// It saves if it has recorded.
  virtual void close() = 0;

  virtual void begin(std::string name) = 0;
  virtual void end() = 0;
  /// Called between two recorded steps. If it must be closed to give back its memory, it says false.
  virtual bool has_room(Index steps) = 0;
  virtual Recorder* recorder() { return nullptr; }
};

/// One role of one rank. While it lives, it is the process's.
class Session {
 public:
  /// Its outputs are named by `stem` and their first steps.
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
  /// A profile that fails must not stop a robot's server or a long run.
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

/// A call of the policy, or a step of the optimiser.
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

/// Saves what is open. The thread that took the steps calls it before it ends.
void end_steps();

/// Sinew's own tool, within a step that it records on this thread.
Recorder* active_recorder();

}  // namespace sinew::trace
