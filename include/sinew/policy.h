#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sinew/error.h"
#include "sinew/observation.h"

namespace sinew {

/// How to load a policy. The fields mirror the command line's flags.
struct Options {
  std::string tokenizer;       ///< A file, a folder or a hub id. Empty: look for the checkpoint's own.
  std::string backbone;        ///< GR00T: the folder with the backbone's config and tokenizer. Empty: look for it.
  std::string embodiment;      ///< GR00T: its tag. Empty: the checkpoint's only one.
  std::string robot;           ///< π: a robot file, or the name of an openpi config.
  std::string statistics;      ///< openpi: a norm_stats.json. Empty: the checkpoint's own.
  std::string base;            ///< PEFT: the checkpoint that the adapter was trained on. Empty: the one that it names.
  std::string preprocessing;   ///< A profile, such as "lerobot-0.4". Empty: what the checkpoint suggests.
  std::string device = "cpu";  ///< Or "cuda" or "npu", with ":N" or without.
  std::string backend;         ///< "cpu" or "torch". Empty: the first for the device "cpu", and else the second.
  std::string precision;       ///< "f32", "bf16", "f16" or "int8". Empty: f32 on the CPU, and else bf16.
  std::string recipe;          ///< A file that `sinew verify` saved, of the layers that stay in float32.
  std::string cache;           ///< A folder for packed weights. Empty: none are kept.
  int threads = 0;             ///< 0: one for each physical core that the process may use.
  int steps = 0;               ///< Denoising steps. 0: the checkpoint's.
  std::string simd;            ///< An instruction set, such as "avx2". Empty: the best.
  std::vector<std::string> disabled_passes;  ///< Graph passes to leave out.

  /// Receives each warning. Unset: warnings go to standard error.
  std::function<void(const std::string& message)> on_warning;
  /// Follows downloads and loading, with `fraction` from 0 to 1.
  std::function<void(const std::string& task, double fraction)> on_progress;
};

/// A named run of values in the state or in an action.
struct Group {
  std::string name;
  int size = 0;
};

/// What a policy takes and gives.
struct PolicyInfo {
  std::string model;  ///< "pi0", "pi05" or "groot-n1.6".
  std::vector<std::string> cameras;
  int state_dim = 0;
  int action_dim = 0;
  std::vector<Group> state_groups;  ///< In order. Both are empty if the checkpoint names no groups.
  std::vector<Group> action_groups;
  int horizon = 0;       ///< Actions in a chunk.
  int action_steps = 0;  ///< How many of them LeRobot executes before it asks again. For others, all.
  int noise_rows = 0;    ///< The noise is [noise_rows, noise_dim]. GR00T denoises more rows than it returns.
  int noise_dim = 0;
  int steps = 0;
};

/// Real-time chunking: the new chunk is to go on from what the robot is still executing.
struct Continuation {
  /// The last chunk's actions from the one that is due at the observation on: [rows, action_dim], in robot units.
  /// With none, the chunk is sampled freely.
  std::vector<float> remaining;
  int delay = 0;  ///< How many of them the robot executes before the new chunk comes.

  // Where one of these is not set, the checkpoint's holds.
  std::optional<std::string> mode;       ///< "guided", or "trained" for a π0.5 that was trained for it.
  std::optional<int> execution_horizon;  ///< From this row on, the new chunk is free.
  std::optional<std::string> schedule;   ///< How guidance fades until then: "linear", "exp", "ones" or "zeros".
  std::optional<double> max_guidance_weight;
};

/// Where sampling starts. With neither seed nor noise, a policy's calls use the seeds 0, 1, 2 and so on.
struct Sampling {
  std::optional<std::uint64_t> seed;
  std::vector<float> noise;  ///< [noise_rows, noise_dim], row by row.
  Continuation rtc;
};

/// An action chunk in robot units. Every value is finite.
struct Actions {
  int horizon = 0;
  int dim = 0;
  std::vector<float> values;  ///< [horizon, dim], row by row.
};

/// A checkpoint, ready to run. Calls from several threads are safe, and take turns.
class SINEW_API Policy {
 public:
  /// `checkpoint` is a folder, a training run's folder or a hub id. Throws Error.
  explicit Policy(const std::string& checkpoint, const Options& options = {});
  Policy(Policy&&) noexcept;
  Policy& operator=(Policy&&) noexcept;
  ~Policy();

  const PolicyInfo& info() const;

  /// Throws Error on a bad observation, and the policy stays usable.
  Actions infer(const Observation& observation, const Sampling& sampling = {});

 private:
  friend class Session;
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

/// What a call did not have to compute.
struct Reuse {
  int cameras = 0;      ///< Those whose image was as before.
  bool prefix = false;  ///< All but the denoising.
};

/// One robot's calls to a policy. It gives the policy's actions to the bit, and on the cpu back end reuses what
/// its last call computed from the same inputs. It keeps the policy's weights alive, and its calls take turns with all
/// others.
class SINEW_API Session {
 public:
  explicit Session(const Policy& policy);
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// As Policy::infer. A session counts its own seeds.
  Actions infer(const Observation& observation, const Sampling& sampling = {});
  Reuse last_reuse() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sinew
