#include "data/modality.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace sinew::data {
namespace {

using Document = nlohmann::ordered_json;

std::string short_key(const Catalog& catalog, const std::string& camera) {
  const auto last_word = [](const std::string& name) { return name.substr(name.find_last_of("./") + 1); };
  return std::ranges::count(catalog.cameras, last_word(camera), last_word) == 1 ? last_word(camera)
                                                                                : replace_all(camera, ".", "_");
}

Document groups_over(const Catalog& catalog, const std::vector<Slice>& slices) {
  Document groups = Document::object();
  std::map<std::string, Index> counts;
  for (const Slice& slice : slices) {
    const std::vector<std::string> labels = labels_of(catalog, {slice});
    const auto kind_of = [&](Index i) {
      const bool is_gripper =
          ascii_lower(labels.empty() ? slice.column : labels[i]).find("gripper") != std::string::npos;
      return std::string(is_gripper ? "gripper" : "arm");
    };
    for (Index start = 0, end = 1; start < slice.count; ++end) {
      if (end < slice.count && kind_of(end) == kind_of(start)) continue;
      const Index number = ++counts[kind_of(start)];
      groups[number == 1 ? kind_of(start) : fmt::format("{}_{}", kind_of(start), number)] = {
          {"original_key", slice.column}, {"start", slice.first + start}, {"end", slice.first + end}};
      start = end;
    }
  }
  return groups;
}

Json made_up(const Catalog& catalog, const Choices& choices) {
  const Selection plain = select(catalog, choices);
  Document root = {{"state", groups_over(catalog, plain.state)},
                   {"action", groups_over(catalog, plain.action)},
                   {"video", Document::object()},
                   {"annotation", {{"human.task_description", {{"original_key", plain.task_column}}}}}};
  for (const std::string& camera : plain.cameras) {
    root["video"][short_key(catalog, camera)] = {{"original_key", camera}};
  }
  return Json::parse(root.dump(), catalog.info_file());
}

std::string camera_in(const std::pair<std::string, Json>& entry) {
  return entry.second.string_or("original_key", "observation.images." + entry.first);
}

}  // namespace

Modality::Modality(const Catalog& catalog, const Choices& choices)
    : catalog_(catalog),
      is_stored_(choices.state_key.empty() && choices.action_key.empty() && is_file(catalog.modality_file())),
      root_(is_stored_ ? Json::read(catalog.modality_file()) : made_up(catalog, choices)) {}

std::vector<std::string> Modality::keys(const char* kind) const {
  std::vector<std::string> names;
  if (!root_.find(kind)) return names;
  for (const auto& [name, entry] : root_[kind].members()) names.push_back(name);
  return names;
}

Slice Modality::slice(const char* kind, const std::string& key) const {
  if (!is_stored_ && !root_[kind].has(key)) {
    fail_in(catalog_.modality_file(),
            "must say where the group {:?} of the {} is; without that file, the groups are {}", key, kind,
            fmt::join(keys(kind), ", "));
  }
  const Json entry = root_[kind][key];
  const Index start = entry["start"].integer(0, kMaxWidth - 1);
  const char* usual_column = kind == std::string_view("state") ? "observation.state" : "action";
  return {entry.string_or("original_key", usual_column), start, entry["end"].integer(start + 1, kMaxWidth) - start};
}

std::string Modality::key_of_camera(const std::string& camera) const {
  for (const std::string& key : keys("video")) {
    if (camera_in({key, root_["video"][key]}) == camera) return key;
  }
  return short_key(catalog_, camera);
}

Selection Modality::select(const Json& config) const {
  Selection selection{.follows_isaac_groot = is_stored_};
  for (const auto& [kind, slices] : {std::pair("state", &selection.state), {"action", &selection.action}}) {
    for (const std::string& key : config[kind]["modality_keys"].strings()) slices->push_back(slice(kind, key));
  }
  constexpr std::string_view kPrefix = "annotation.";
  const auto language = config.find("language");
  const auto listed = language && is_stored_ ? language->strings_or_none("modality_keys") : std::vector<std::string>();
  // Isaac-GR00T reads only the first key.
  const std::string key = listed.empty() ? "" : listed[0];
  if (key.starts_with(kPrefix)) {
    selection.task_column = root_["annotation"][key.substr(kPrefix.size())].string_or("original_key", key);
  } else if (is_one_of(key, catalog_.episode_task_keys)) {
    selection.episode_task_key = key;
    selection.task_lead = std::ssize(config["action"]["delta_indices"].items()) / 2;
  }
  return selection;
}

std::vector<std::string> Modality::cameras(const std::vector<std::string>& wanted,
                                           std::vector<Finding>& findings) const {
  const std::vector<std::string> listed = keys("video");
  const bool goes_by_position = listed.size() == wanted.size() && !std::ranges::is_permutation(listed, wanted);
  std::vector<std::string> names(wanted.size());
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const std::string& key = goes_by_position ? listed[i] : wanted[i];
    if (!is_one_of(key, listed)) continue;
    const Json entry = root_["video"][key];
    names[i] = camera_in({key, entry});
    if (!is_one_of(names[i], catalog_.cameras)) {
      entry.refuse(fmt::format("names {:?}, which is no camera of the dataset", names[i]));
    }
  }
  if (goes_by_position) {
    findings.push_back({Finding::warning, "cameras", std::nullopt,
                        fmt::format("{}: its cameras have other names than the policy's, so they are matched by "
                                    "position, and {} are used for {}; give another order with --cameras",
                                    root_.file().string(), listed, wanted)});
  }
  return names;
}

}  // namespace sinew::data
