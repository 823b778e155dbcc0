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
  std::string tokenizer;  ///< A file, a folder or a hub id. Empty: look for the checkpoint's own.
  std::string device = "cpu";
  std::string backend = "cpu";
  std::string precision = "f32";
  int threads = 0;                           ///< 0: one for each CPU that the process may use.
  int steps = 0;                             ///< Denoising steps. 0: the checkpoint's.
  std::string simd;                          ///< An instruction set, such as "avx2". Empty: the best.
  std::vector<std::string> disabled_passes;  ///< Graph passes to leave out.

  /// Receives each warning. Unset: warnings go to standard error.
  std::function<void(const std::string& message)> on_warning;
  /// Follows downloads and loading, with `fraction` from 0 to 1.
  std::function<void(const std::string& task, double fraction)> on_progress;
};

/// What a policy takes and gives.
struct PolicyInfo {
  std::string model;  ///< "pi0" or "pi05".
  std::vector<std::string> cameras;
  int state_dim = 0;
  int action_dim = 0;
  int horizon = 0;       ///< Actions in a chunk.
  int action_steps = 0;  ///< How many of them LeRobot executes before it asks for the next chunk.
  int noise_dim = 0;     ///< The noise is [horizon, noise_dim].
  int steps = 0;
};

/// Where sampling starts. With neither field set, a policy's calls use the seeds 0, 1, 2 and so on.
struct Sampling {
  std::optional<std::uint64_t> seed;
  std::vector<float> noise;  ///< [horizon, noise_dim], row by row.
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
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sinew
