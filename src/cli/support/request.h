#pragma once

#include "cli/support/flags.h"
#include "policy/engine.h"

namespace sinew::cli {

/// The arguments of a command that runs a policy on an observation file.
struct RequestArguments : RunArguments {
  std::string observation;
  std::string noise;
  std::uint64_t seed = 0;
  std::string rtc;
  std::string output;
};

/// Adds --noise and --seed.
void add_noise_flags(CLI::App& command, RequestArguments& arguments);
/// Adds those, --observation and --output.
void add_request_flags(CLI::App& command, RequestArguments& arguments);

/// Returns the loading options. Without --embodiment, the observation names the embodiment.
Options options_for(const PolicyArguments& arguments, const Observation& observation);

/// Gives the noise from --noise or from --seed. It reads the file before the checkpoint is loaded.
class NoiseFlags {
 public:
  explicit NoiseFlags(const RequestArguments& arguments);
  std::vector<float> noise_for(const Checkpoint& checkpoint) const;

 private:
  const RequestArguments& arguments_;
  Tensor stored_;
};

/// A policy with the observation and noise that the command line names. Errors name those files.
class Request {
 public:
  /// Reads the small files first, so that a typing mistake does not wait for the weights.
  explicit Request(const RequestArguments& arguments);

  Engine& engine() { return engine_; }
  const Observation& observation() const { return observation_; }
  const std::vector<float>& noise() const { return noise_; }
  /// Takes the request's observation, or a changed copy of it.
  Inputs prepare(const Observation& observation);
  Actions run(const Inputs& inputs, SessionCache* cache = nullptr) { return engine_.run(inputs, noise_, cache); }
  /// Saves the actions to --output, if that was given.
  void save(const Actions& actions) const;

 private:
  const RequestArguments& arguments_;
  Observation observation_;
  NoiseFlags noise_flags_;
  std::optional<Json> rtc_;
  Engine engine_;
  std::vector<float> noise_;
  Continuation continuation_;
};

}  // namespace sinew::cli
