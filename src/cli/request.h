#pragma once

#include "cli/commands.h"
#include "policy/engine.h"

namespace sinew::cli {

/// The options of the command line. An observation may stand in for --embodiment.
Options options_for(const Arguments& arguments, const Observation& observation);

/// A policy with the observation and noise that the command line names. Errors name those files.
class Request {
 public:
  /// Reads the small files first, so that a typing mistake does not wait for the weights.
  explicit Request(const Arguments& arguments);

  Engine& engine() { return engine_; }
  Inputs prepare();
  Actions run(Inputs inputs) { return engine_.run(std::move(inputs), noise_); }
  /// To --output, if that was given.
  void save(const Actions& actions) const;

 private:
  const Arguments& arguments_;
  Observation observation_;
  Tensor stored_noise_;
  Engine engine_;
  std::vector<float> noise_;
};

}  // namespace sinew::cli
