#include "checkpoints/lerobot/statistics.h"

#include "base/text.h"

namespace sinew::lerobot {

const Mode& mode_named(const Json& setting) {
  const auto* const mode = std::ranges::find(kModes, setting.string(), &Mode::name);
  if (mode == kModes.end()) setting.refuse(fmt::format("is the unknown mode {:?}", setting.string()));
  return *mode;
}

Statistics::Statistics(const Loading& loading, const Json& step, Formulas formulas)
    : loading_(loading), config_(step["config"]), formulas_(formulas), file_(step.file()) {
  if (const auto name = step.find("state_file")) {
    file_ = loading.files.require(name->string(), "holds the normalisation statistics");
    tensors_ = read_safetensors(file_);
  }
}

Index Statistics::size_of(const std::string& feature) const {
  for (const Mode& mode : kModes) {
    const auto found = tensors_.find(feature + "." + mode.first);
    if (found != tensors_.end()) return found->second.count();
  }
  return 0;
}

std::optional<Json> Statistics::mode_of(const std::string& feature, const std::string& type) const {
  const bool observed = type != "ACTION";
  const auto chosen = config_.find("normalize_observation_keys");
  if (observed && chosen && !is_one_of(feature, chosen->strings())) return std::nullopt;
  const auto listed = config_["features"].find(feature);
  const auto mode = config_["norm_map"].find(observed && listed ? (*listed)["type"].string() : type);
  return mode && mode->string() != "IDENTITY" ? mode : std::nullopt;
}

std::optional<Normalizer> Statistics::normalizer(const std::string& feature, const std::string& type) const {
  const auto setting = mode_of(feature, type);
  if (!setting) return std::nullopt;
  std::optional<Normalizer> found = normalizer(feature, mode_named(*setting));
  if (found && type != "ACTION" && !config_["features"].find(feature)) {
    config_["features"].refuse(fmt::format("lacks {:?}, so its statistics would not be applied", feature));
  }
  return found;
}

std::optional<Normalizer> Statistics::normalizer(const std::string& feature, const Mode& mode) const {
  const auto epsilon = static_cast<float>(config_.number_or("eps", 1e-8));
  if (epsilon < 0 || epsilon > 1) config_["eps"].refuse("must be from 0 to 1");
  if (size_of(feature) == 0) {
    loading_.lack_statistics(
        fmt::format("{}: the statistics lack \"{}.{}\", which {} needs; a base model has none until it is fine-tuned "
                    "on a robot's data",
                    file_.string(), feature, mode.first, mode.name));
    return std::nullopt;
  }
  const auto extreme = [&](const char* name) {
    const auto found = tensors_.find(fmt::format("{}.{}", feature, name));
    const std::vector<float> values = found != tensors_.end() ? found->second.floats() : std::vector<float>();
    return first_not_finite(values) ? std::vector<double>() : std::vector<double>(values.begin(), values.end());
  };
  return Normalizer{feature,
                    std::string(mode.name),
                    mode.is_range,
                    statistic(feature, mode.first, mode.name),
                    statistic(feature, mode.second, mode.name),
                    formulas_,
                    epsilon,
                    extreme("min"),
                    extreme("max")};
}

Normalizer::Statistic Statistics::statistic(const std::string& feature, const char* name, std::string_view mode) const {
  const std::string key = feature + "." + name;
  const auto found = tensors_.find(key);
  if (found == tensors_.end()) fail_in(file_, "the statistics lack {:?}, which {} needs", key, mode);
  const std::vector<float> values = found->second.floats();
  if (const auto at = first_not_finite(values)) {
    fail_in(file_, "the statistics {:?} are not finite at {}", key, *at);
  }
  return {name, {values.begin(), values.end()}};
}

void Statistics::check_size(const Normalizer& normalizer, Index size) const {
  for (const Normalizer::Statistic* statistic : {&normalizer.first, &normalizer.second}) {
    if (std::ssize(statistic->values) != size) {
      fail_in(file_, "the statistics \"{}.{}\" have {} values, but the feature has {}", normalizer.feature,
              statistic->name, statistic->values.size(), size);
    }
  }
}

}  // namespace sinew::lerobot
