#pragma once

#include <memory>
#include <span>

#include "base/error.h"
#include "processing/action_limits.h"
#include "processing/inputs.h"
#include "runtime/model.h"

namespace sinew {

enum class GuardMode : std::uint8_t { warn, refuse, off };

/// A model with the processing before and after it: all that decides a policy's actions, whatever device computes them.
struct PolicyDefinition {
  Path folder;
  Processing processing;
  std::unique_ptr<InputBuilder> input_builder;
  Model model;
  Path tokenizer_file;
  std::unique_ptr<Tokenizer> tokenizer;
  GuardMode guards = GuardMode::warn;
  std::optional<ActionLimits> action_limits;

  PolicyInfo info() const;
  std::vector<float> noise_from(std::uint64_t seed) const;
  void check_noise(std::span<const float> noise) const;
  /// Returns the sampling's own noise, or that of its seed. With neither, it uses `next_seed` and advances it.
  std::vector<float> noise_for(const Sampling& sampling, std::uint64_t& next_seed) const;
  /// Returns the part of the model's padded output that the robot gets, still normalised.
  std::vector<std::vector<double>> crop(std::span<const float> padded) const;
  /// Converts the model's output to robot units. Refuses actions that are not finite.
  Actions actions_from(std::span<const float> padded, Frame& frame) const;
};

}  // namespace sinew
