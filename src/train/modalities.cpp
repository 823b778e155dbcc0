#include "train/modalities.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <numeric>

#include "base/text.h"

namespace sinew::train {
namespace {

using Document = nlohmann::ordered_json;

std::vector<std::string> keys_in(const Json& config, const char* kind) {
  std::vector<std::string> keys = config[kind]["modality_keys"].strings();
  if (keys.empty()) config[kind]["modality_keys"].refuse("is empty");
  if (std::set(keys.begin(), keys.end()).size() != keys.size()) {
    config[kind]["modality_keys"].refuse("lists a key twice");
  }
  return keys;
}

std::vector<Index> first_steps(Index count) {
  std::vector<Index> steps(count);
  std::iota(steps.begin(), steps.end(), 0);
  return steps;
}

Json all_groups(const data::Catalog& catalog, const data::Modality& modality, const data::Choices& choices) {
  std::vector<std::string> cameras = choices.cameras.empty() ? modality.keys("video") : choices.cameras;
  for (std::size_t i = 0; i < choices.cameras.size(); ++i) cameras[i] = modality.key_of_camera(cameras[i]);
  const std::vector<std::string> notes = modality.keys("annotation");
  const auto task = std::ranges::find_if(notes, [](const auto& key) { return key.find("task") != std::string::npos; });
  const std::string language = notes.empty() ? "task" : "annotation." + (task == notes.end() ? notes[0] : *task);
  Document config;
  for (const auto& [kind, keys] : {std::pair("video", cameras),
                                   {"state", modality.keys("state")},
                                   {"action", modality.keys("action")},
                                   {"language", {language}}}) {
    if (keys.empty()) {
      fail_in(modality.is_stored() ? catalog.modality_file() : catalog.info_file(), "lists no {}", kind);
    }
    config[kind] = {{"modality_keys", keys}};
  }
  return Json::parse(config.dump(), catalog.info_file());
}

/// Made-up groups are only names for runs of values, so a base suits them only if it has all of them.
bool suits(const BaseEmbodiment& embodiment, const Json& config, const data::Modality& modality) {
  return std::ranges::all_of(std::array{"state", "action"}, [&](const char* kind) {
    const auto fits = [&](const std::string& key) {
      if (!is_one_of(key, modality.keys(kind))) return false;
      const auto stored = embodiment.statistics ? (*embodiment.statistics)[kind].find(key) : std::nullopt;
      return !stored || std::ssize((*stored)["min"].items()) == modality.slice(kind, key).count;
    };
    const std::vector<std::string> keys = keys_in(config, kind);
    return std::ranges::all_of(keys, fits) && (modality.is_stored() || keys.size() == modality.keys(kind).size());
  });
}

std::optional<Json> inherited_config(const TrainingBase& base, const BaseEmbodiment& embodiment,
                                     const data::Modality& modality, const Reporter& reporter) {
  if (!embodiment.modalities) return std::nullopt;
  if (!suits(embodiment, *embodiment.modalities, modality)) {
    reporter.warn(fmt::format("{}: has other groups for {} than the dataset, so the result takes the dataset's",
                              base.folder.string(), embodiment.tag));
    return std::nullopt;
  }
  for (const char* kind : {"video", "state", "action"}) {
    const std::vector<std::string> used = keys_in(*embodiment.modalities, kind);
    std::vector<std::string> unused = modality.keys(kind);
    if (unused.size() <= used.size()) continue;
    std::erase_if(unused, [&](const std::string& key) { return is_one_of(key, used); });
    reporter.warn(fmt::format("{}: {} does not use {} of the dataset's {}; to add to it, give --modality-config",
                              base.folder.string(), embodiment.tag, fmt::join(unused, ", "), kind));
  }
  return embodiment.modalities;
}

Json read_config(const Path& file) {
  if (file.extension() == ".py") {
    fail_in(file,
            "is Python code, which Sinew does not run; write its fields as JSON, as docs/training-groot.md shows");
  }
  return Json::read(file);
}

/// Groups that Sinew made up have the same name even if their values mean different things.
void warn_of_guessed_anchors(const data::Catalog& catalog, const data::Modality& modality, const Document& actions,
                             const Reporter& reporter) {
  for (std::size_t i = 0; !modality.is_stored() && i < actions["modality_keys"].size(); ++i) {
    const Document& setting = actions["action_configs"][i];
    const std::string key = actions["modality_keys"][i];
    if (setting["rep"] != "RELATIVE" || !setting["state_key"].is_null() || !is_one_of(key, modality.keys("state"))) {
      continue;
    }
    const auto own = data::labels_of(catalog, {modality.slice("action", key)});
    const auto anchors = data::labels_of(catalog, {modality.slice("state", key)});
    if (own.empty()) {
      reporter.warn(catalog.info_file().string() +
                    ": the actions have no names, so all are relative, including any gripper");
    } else if (!anchors.empty() && own != anchors) {
      reporter.warn(fmt::format("the actions {} are made relative to the state's {}", own, anchors));
    }
  }
}

/// Returns the chunk's length, if the config gives one.
std::optional<Index> check_entries(const Json& config) {
  constexpr std::string_view kKnown =
      "delta_indices modality_keys sin_cos_embedding_keys mean_std_embedding_keys action_configs";
  std::optional<Index> horizon;
  for (const auto& [kind, entry] : config.members()) {
    if (!is_listed(kind, "video state action language")) entry.refuse("must be video, state, action or language");
    for (const auto& [key, value] : entry.members()) {
      if (!is_listed(key, kKnown)) {
        value.refuse(fmt::format("is none of the settings: {}", replace_all(kKnown, " ", ", ")));
      }
      if (!key.ends_with("_embedding_keys")) continue;
      for (const std::string& group : entry.strings_or_none(key)) {
        if (!is_one_of(group, keys_in(config, kind.c_str()))) {
          value.refuse(fmt::format("has {:?}, which is not among modality_keys", group));
        }
      }
    }
    for (const std::string& key : entry.strings_or_none("modality_keys")) {
      if (kind != "language" || key.starts_with("annotation.") || is_listed(key, "task sub_task")) continue;
      entry["modality_keys"].refuse(fmt::format("has {:?}, but takes task, sub_task or annotation.NAME", key));
    }
    const auto given = entry.find("delta_indices");
    if (!given) continue;
    const Index count = kind == "action" ? horizon.emplace(std::ssize(given->items())) : 1;
    if (count > 0 && std::ranges::equal(given->numbers(), first_steps(count))) continue;
    given->refuse(kind == "action" ? "must count up from 0" : "must be [0]: Sinew does not train on earlier frames");
  }
  return horizon;
}

/// Returns how each group of actions is represented. A gripper, or a group with no match in the state, stays absolute.
Document action_configs(const Json& config, const data::Modality& modality, std::optional<bool> is_relative) {
  const std::vector<std::string> keys = keys_in(config, "action");
  const auto given = config["action"].find("action_configs");
  if (given && given->items().size() != keys.size()) given->refuse("must have an entry for each of modality_keys");
  Document all = Document::array();
  for (std::size_t i = 0; i < keys.size(); ++i) {
    Document one = {{"rep", "ABSOLUTE"}, {"type", "NON_EEF"}, {"format", "DEFAULT"}, {"state_key", nullptr}};
    for (const auto& [name, value] :
         given ? given->items()[i].members() : std::vector<std::pair<std::string, Json>>()) {
      const std::map<std::string, std::string_view> choices = {
          {"rep", "RELATIVE ABSOLUTE DELTA"}, {"type", "EEF NON_EEF"}, {"format", "DEFAULT XYZ_ROTVEC XYZ_ROT6D"}};
      if (!one.contains(name)) value.refuse("is none of the settings: rep, type, format, state_key");
      if (value.is_null()) continue;
      if (choices.contains(name) && !is_listed(value.string(), choices.at(name))) {
        value.refuse(fmt::format("must be one of {}", replace_all(choices.at(name), " ", ", ")));
      }
      one[name] = value.string();
    }
    const bool has_match = is_one_of(keys[i], keys_in(config, "state")) &&
                           modality.slice("state", keys[i]).count == modality.slice("action", keys[i]).count;
    const bool is_gripper = ascii_lower(keys[i]).find("gripper") != std::string::npos;
    if (is_relative == true && one["rep"] == "ABSOLUTE" && has_match && !is_gripper) one["rep"] = "RELATIVE";
    if (is_relative == false && one["rep"] == "RELATIVE") one["rep"] = "ABSOLUTE";
    all.push_back(one);
  }
  if (is_relative == true && std::ranges::none_of(all, [](const Document& one) { return one["rep"] == "RELATIVE"; })) {
    fail(
        "--relative-actions needs a group of actions with the name and the size of a group of the state, but the "
        "actions have {} and the state has {}; see --modality-config",
        fmt::join(keys, ", "), fmt::join(keys_in(config, "state"), ", "));
  }
  return all;
}

}  // namespace

Json choose_modalities(const data::Catalog& catalog, const Settings& settings, const TrainingBase& base,
                       const BaseEmbodiment& embodiment, const Reporter& reporter) {
  const data::Modality modality(catalog, settings.choices);
  if (!modality.is_stored() && is_file(catalog.modality_file())) {
    reporter.warn(catalog.modality_file().string() +
                  ": is not used, because --state-key or --action-key chooses the columns");
  }
  const std::optional<Json> given = settings.modality_config.empty()
                                        ? inherited_config(base, embodiment, modality, reporter)
                                        : read_config(settings.modality_config);
  const Json config = given ? *given : all_groups(catalog, modality, settings.choices);
  const Index horizon = settings.horizon.value_or(check_entries(config).value_or(base.horizon));
  if (horizon > embodiment.max_horizon) {
    fail_in(base.folder, "predicts at most {} actions at a time, and not {}; lower --horizon", embodiment.max_horizon,
            horizon);
  }
  Document result = Document::parse(config.dump());
  if (!config.has("language")) {
    result["language"] = Document::parse(all_groups(catalog, modality, {})["language"].dump());
  }
  for (const char* kind : {"video", "state", "action"}) result[kind]["modality_keys"] = keys_in(config, kind);
  for (Document& entry : result) entry["delta_indices"] = first_steps(1);
  result["action"]["delta_indices"] = first_steps(horizon);
  result["action"]["action_configs"] = action_configs(config, modality, settings.relative_actions);
  warn_of_guessed_anchors(catalog, modality, result["action"], reporter);
  return Json::parse(result.dump(), config.file());
}

data::Selection select_groups(const data::Catalog& catalog, const data::Choices& choices, const Json& modalities) {
  const data::Modality modality(catalog, choices);
  data::Selection selection = modality.select(modalities);
  if (!modality.is_stored()) selection.findings = data::select(catalog, choices).findings;
  const std::vector<std::string> keys = keys_in(modalities, "video");
  selection.cameras = choices.cameras.empty() ? modality.cameras(keys, selection.findings) : choices.cameras;
  const auto is_camera = [&](const std::string& name) { return is_one_of(name, catalog.cameras); };
  if (selection.cameras.size() != keys.size() || !std::ranges::all_of(selection.cameras, is_camera)) {
    fail_in(catalog.info_file(),
            "has the cameras {}, but the policy takes {}; give the dataset's in that order with --cameras, or "
            "change the policy's with --modality-config",
            fmt::join(catalog.cameras, ", "), fmt::join(keys, ", "));
  }
  for (std::size_t i = 0; i < choices.cameras.size(); ++i) {
    const std::string own = modality.key_of_camera(choices.cameras[i]);
    if (own == keys[i] || !is_one_of(own, keys)) continue;
    selection.findings.push_back(
        {data::Finding::warning, "camera " + own, std::nullopt,
         fmt::format("the policy's camera {:?} is trained on {:?}, although it also has one called {:?}", keys[i],
                     choices.cameras[i], own)});
  }
  return selection;
}

}  // namespace sinew::train
