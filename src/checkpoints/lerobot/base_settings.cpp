#include "checkpoints/lerobot/base_settings.h"

#include <nlohmann/json.hpp>

#include "checkpoints/lerobot/config.h"

namespace sinew::lerobot {

void BaseSettings::pass_on(std::string_view keys, nlohmann::ordered_json& to) const {
  if (!config) return;
  for (const auto& [key, value] : config->members()) {
    if (is_listed(key, keys)) to[key] = nlohmann::ordered_json::parse(value.dump());
  }
}

Index BaseSettings::executed_steps(Index horizon) const {
  const auto executed = find("n_action_steps");
  return std::min(horizon, executed ? executed->integer(1, kMaxHorizon) : kMaxHorizon);
}

BaseSettings read_base_settings(CheckpointFiles& files, const Json& config) {
  BaseSettings settings{config};
  const auto pipeline = files.find(kPreprocessorFile);
  for (const Json& step : pipeline ? Json::read(*pipeline)["steps"].items() : std::vector<Json>()) {
    if (const auto file = step.find("state_file")) settings.statistics_file = files.find(file->string()).value_or("");
    const auto options = step.find("config");
    if (!options) continue;
    if (const auto name = options->find("tokenizer_name")) settings.tokenizer_name = name->string();
    if (const auto map = options->find("rename_map"); map && !map->is_off()) {
      for (const auto& [from, to] : map->members()) settings.renames[from] = to.string();
    }
  }
  return settings;
}

}  // namespace sinew::lerobot
