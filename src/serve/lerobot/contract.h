// What a LeRobot client and the server must agree on before the robot moves.
#pragma once

#include "checkpoints/checkpoint.h"
#include "formats/message.h"

namespace sinew::serve::lerobot {

/// The flags that describe a deployment.
struct DeploymentSettings {
  std::string name;
  std::string semantics;             ///< The default is the deployment's name.
  std::vector<std::string> cameras;  ///< Each is NAME or NAME=WIDTHxHEIGHT. The default is all of the checkpoint's.
  std::optional<double> fps;
  std::optional<int> action_steps;
};

/// One of the observation's values, or the action.
struct Feature {
  std::string name;  ///< The client uses this name.
  std::string key;   ///< The policy uses this one.
  Dims shape;
  std::vector<std::string> names;

  bool is_image() const { return shape.size() == 3; }
};

struct Contract {
  /// Throws Error if neither the settings nor the checkpoint give something that the client needs. `flags` are those
  /// that decide the actions.
  Contract(const Checkpoint& checkpoint, const DeploymentSettings& settings, std::span<const std::string> flags,
           const Reporter& reporter);

  /// These two return LeRobot's FeatureSpec and PolicyCapabilities.
  Message describe(const Feature& feature) const;
  Message capabilities() const;

  const Processing& processing;
  std::string deployment;
  std::string semantics;
  std::string artifact;  ///< A client can pin the policy by this name.
  double fps = 0;
  Index action_steps = 0;
  bool can_be_guided = false;  ///< A policy without denoising steps accepts `rtc_guided`, but ignores it.
  std::vector<std::string> modes;
  std::vector<Feature> features;
  Feature action;
};

/// Tells whether the text may be one segment of a key, as LeRobot's names and identifiers must be.
bool is_segment(std::string_view text);

}  // namespace sinew::serve::lerobot
