#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sinew/error.h"
#include "sinew/observation.h"

namespace sinew {

/// Options for loading a policy. They mirror the command's flags, and an empty string selects the default.
struct Options {
  std::string tokenizer;  ///< The tokenizer's file, folder or hub id. The default is the checkpoint's own.
  /// The folder with the config and tokenizer of the backbone of SmolVLA or GR00T. By default Sinew searches for it.
  std::string backbone;
  std::string embodiment;  ///< GR00T's embodiment tag. It may be left out if the checkpoint has only one.
  std::string robot;       ///< A robot file or the name of an openpi config, for π models.
  std::string statistics;  ///< The path of openpi's norm_stats.json. The default is the checkpoint's own.
  /// The checkpoint that a PEFT adapter was trained on. The default is the one that the adapter names.
  std::string base;
  /// The preprocessing variant, such as "lerobot-0.4". By default it is inferred from the checkpoint.
  std::string preprocessing;
  std::string device = "cpu";  ///< The device is "cpu", "cuda" or "npu". An index may follow, as in "cuda:1".
  /// The back end is "cpu" or "torch". The default is "cpu" on the CPU and "torch" on other devices.
  std::string backend;
  /// The precision is "f32", "bf16", "f16" or "int8". The default is f32 on the CPU and bf16 on other devices.
  std::string precision;
  std::string recipe;  ///< A file saved by `sinew verify` that lists the layers to keep in float32.
  std::string cache;   ///< A folder in which to cache packed weights. By default nothing is cached.
  int threads = 0;     ///< The number of threads. 0 means one for each physical core that the process may use.
  int steps = 0;       ///< The number of denoising steps. 0 means the checkpoint's own number.
  std::string simd;    ///< The instruction set, such as "avx2". The default is the best that the CPU has.
  std::vector<std::string> disabled_passes;  ///< The graph passes to skip.

  /// Receives each warning. If it is unset, warnings go to standard error.
  std::function<void(const std::string& message)> on_warning;
  /// Receives the progress of downloads and loading, with `fraction` from 0 to 1.
  std::function<void(const std::string& task, double fraction)> on_progress;

  /// The policy runs without these optional cameras, even if an observation has their images.
  std::vector<std::string> ignored_cameras;

  /// What happens to an implausible observation or action: "warn", "refuse" or "off". The default is "warn".
  std::string guards;
  std::string action_limits;  ///< A JSON file with hard limits on the actions and on their change per step.
  /// The names of an action's values, in order. The default is the checkpoint's own, if it has any.
  std::vector<std::string> joints;
  /// The names of the state's values. The default is the joints' names, if there are as many.
  std::vector<std::string> state_names;
};

/// A named range of consecutive values in the state or in an action.
struct Group {
  std::string name;
  int size = 0;
};

/// Describes a policy's inputs and outputs.
struct PolicyInfo {
  std::string model;  ///< The model is "pi0", "pi05", "smolvla", "act", "groot-n1.6" or "groot-n1.7".
  std::vector<std::string> cameras;
  int state_dim = 0;
  int action_dim = 0;
  /// The groups are in order. Both lists are empty if the checkpoint names no groups.
  std::vector<Group> state_groups;
  std::vector<Group> action_groups;
  int horizon = 0;  ///< The number of actions in a chunk.
  /// The number of actions that LeRobot executes before it asks for a new chunk. It equals `horizon` for other
  /// checkpoints.
  int action_steps = 0;
  int noise_rows = 0;  ///< The noise is [noise_rows, noise_dim]. GR00T denoises more rows than it returns.
  int noise_dim = 0;
  int steps = 0;  ///< The number of denoising steps. ACT has none, and takes no noise.
  /// Each list has a name for every value, or is empty if neither the checkpoint nor the options name them.
  std::vector<std::string> state_names;
  std::vector<std::string> action_names;
};

/// The inputs of real-time chunking, which makes the new chunk continue the one that the robot is still executing.
struct Continuation {
  /// The previous chunk's remaining actions, starting with the one that is due at the observation. The shape is [rows,
  /// action_dim], in robot units. If it is empty, the chunk is sampled without guidance.
  std::vector<float> remaining;
  int delay = 0;  ///< The number of those actions that the robot executes before the new chunk arrives.

  // The fields below default to the checkpoint's settings.
  /// The mode is "guided", or "trained" for a π0.5 that was trained with real-time chunking.
  std::optional<std::string> mode;
  std::optional<int> execution_horizon;  ///< From this row on, the new chunk is not guided.
  std::optional<std::string> schedule;   ///< Guidance fades out by this schedule: "linear", "exp", "ones" or "zeros".
  std::optional<double> max_guidance_weight;
};

/// Sets the noise that sampling starts from. With neither seed nor noise, successive calls use the seeds 0, 1, 2 and so
/// on.
struct Sampling {
  std::optional<std::uint64_t> seed;
  std::vector<float> noise;  ///< The shape is [noise_rows, noise_dim], in row-major order.
  Continuation rtc;
  /// The number of actions that the robot has executed since the session's previous observation. Only ACT's temporal
  /// ensembling reads it. A number of at least the horizon leaves no earlier chunk to average with.
  int elapsed_steps = 1;
};

/// An action chunk in robot units. Every value is finite.
struct Actions {
  int horizon = 0;
  int dim = 0;
  std::vector<float> values;  ///< The shape is [horizon, dim], in row-major order.
};

/// A loaded checkpoint, ready to run. It is thread-safe, and concurrent calls run one at a time.
class SINEW_API Policy {
 public:
  /// `checkpoint` is a folder, a training run's folder or a hub id. Throws Error if it cannot be loaded.
  explicit Policy(const std::string& checkpoint, const Options& options = {});
  Policy(Policy&&) noexcept;
  Policy& operator=(Policy&&) noexcept;
  ~Policy();

  const PolicyInfo& info() const;

  /// Throws Error on a bad observation, and the policy stays usable.
  Actions infer(const Observation& observation, const Sampling& sampling = {});

  /// Returns how many alarms each of the guards' checks has raised, in calls to the policy and to its sessions.
  std::map<std::string, std::int64_t> alarms() const;

 private:
  friend class Session;
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

/// Reports which results a call reused from the previous call.
struct Reuse {
  int cameras = 0;      ///< The number of cameras whose image was unchanged.
  bool prefix = false;  ///< Whether the whole prefix was reused, so that only the denoising ran.
};

/// One robot's sequence of calls to a policy. It reuses the previous call's results for inputs that have not changed.
/// On the cpu back end, its actions are bit-identical to the policy's. On the torch back end, rounding can differ when
/// only some cameras changed. A session keeps the policy's weights alive. All calls to a policy and its sessions run
/// one at a time.
///
/// The exception is an ACT checkpoint with temporal ensembling, whose session averages each action over the chunks that
/// predicted it. Call it on every control step and execute the first action of each chunk, or else set `elapsed_steps`.
class SINEW_API Session {
 public:
  explicit Session(const Policy& policy);
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// Works like Policy::infer, except that each session has its own sequence of default seeds.
  Actions infer(const Observation& observation, const Sampling& sampling = {});
  /// Starts a new episode, in which temporal ensembling ignores the earlier chunks.
  void reset();
  Reuse last_reuse() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sinew
