#pragma once

#include <span>

#include "policy/loader.h"
#include "processing/guard.h"
#include "runtime/device.h"
#include "runtime/dumper.h"

namespace sinew {

/// Opens the device and starts its threads and its weight cache, so that a bad option is refused before any download.
std::unique_ptr<Device> start_device(const Options& options);

/// Describes the policy to a device, for one call at a time. The spec refers to `policy`.
RunnerSpec runner_spec_for(const PolicyDefinition& policy, const Recipe& recipe, const Options& options);

/// Warns if the device has no instructions that make the precision faster than float32.
void warn_if_no_faster(Device& device, graph::Precision precision, const Reporter& reporter);

/// Warns if this kind of model has not been evaluated in the precision.
void warn_if_experimental(const Model& model, graph::Precision precision, const Reporter& reporter);

/// A checkpoint that is compiled for a device. Policy is its public face; the command and the servers use it directly.
class Engine {
 public:
  Engine(const std::string& name, const Options& options, Index max_batch = 1,
         const std::optional<trace::DumpSettings>& dumping = {});

  const Checkpoint& checkpoint() const { return checkpoint_; }
  Device& device() const { return *device_; }
  Runner& runner() const { return *runner_; }

  Alarms& alarms() { return alarms_; }
  Guard& own_guard() { return guard_; }
  /// Returns an empty history, for a robot that has not called yet.
  RobotHistory new_robot(std::string name = "") { return {{checkpoint_, alarms_, std::move(name)}}; }

  /// Warns of an absent camera or a truncated prompt, unless the previous call did, since control loops repeat.
  /// Without a guard, this and `run` use the engine's own.
  Inputs prepare(const Observation& observation, const Continuation& continuation = {}, Guard* guard = nullptr);
  /// Runs the model, reusing earlier results only if given a cache. Each call is one step of the dump.
  Actions run(const Inputs& inputs, std::span<const float> noise, SessionCache* cache = nullptr,
              Guard* guard = nullptr);
  /// Does all of a call for a robot that has a history of its own.
  Actions infer(const Observation& observation, const Sampling& sampling, std::uint64_t& next_seed, SessionCache* cache,
                RobotHistory& robot);
  /// Returns how long each stage of the last call took, if the device runs them separately.
  const std::optional<Runner::StageSeconds>& last_stage_seconds() const { return last_stage_seconds_; }

 private:
  Actions run_dumped(const Runner::Call& call, const Inputs& inputs, Guard& guard);

  Reporter reporter_;
  std::unique_ptr<Dumper> dumper_;
  Index calls_ = 0;
  std::unique_ptr<Device> device_;
  Checkpoint checkpoint_;
  Alarms alarms_{reporter_};
  Guard guard_{checkpoint_, alarms_};
  std::unique_ptr<Runner> runner_;
  SessionCache scratch_{.is_scratch = true};
  std::optional<Runner::StageSeconds> last_stage_seconds_;
  std::vector<std::string> last_warnings_;
};

}  // namespace sinew
