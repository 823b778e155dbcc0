#pragma once

#include <map>

#include "checkpoints/files.h"
#include "formats/json.h"

namespace sinew::lerobot {

/// A fine-tune inherits these settings from a LeRobot checkpoint, besides its weights.
struct BaseSettings {
  std::optional<Json> config;
  std::optional<std::string> tokenizer_name;
  std::map<std::string, std::string> renames;  ///< Maps a dataset's names to the config's.
  Path statistics_file;                        ///< The path is empty if the normaliser has no statistics.

  /// Returns a member of the config, if both are there.
  std::optional<Json> find(std::string_view key) const { return config ? config->find(key) : std::nullopt; }
  /// Copies the settings that `keys` lists into a fine-tune's config.
  void pass_on(std::string_view keys, nlohmann::ordered_json& to) const;
  /// Returns how many actions of a fine-tune's chunk the robot is to execute.
  Index executed_steps(Index horizon) const;
};

BaseSettings read_base_settings(CheckpointFiles& files, const Json& config);

}  // namespace sinew::lerobot
