#include "cli/support/dataset_match.h"

#include <fmt/ranges.h>

#include "base/text.h"

namespace sinew::cli {
namespace {

std::string_view last_word(std::string_view name) { return name.substr(name.find_last_of("./") + 1); }

using VideoEntry = std::pair<std::string, Json>;

/// Returns the entry of meta/modality.json for a camera. Like Isaac-GR00T, it goes by position if the names differ.
std::optional<VideoEntry> video_entry(const Json& modality, const Processing& processing, const Camera& camera,
                                      data::Selection& selection) {
  const Json videos = modality["video"];
  const auto is_listed = [&](const Camera& one) { return videos.has(one.name); };
  if (std::ranges::all_of(processing.cameras, is_listed) || videos.members().size() != processing.cameras.size()) {
    return videos.find(camera.name) ? std::optional(VideoEntry(camera.name, videos[camera.name])) : std::nullopt;
  }
  VideoEntry entry = videos.members()[&camera - processing.cameras.data()];
  selection.findings.push_back({data::Finding::warning, "cameras", std::nullopt,
                                fmt::format("{}: its cameras have other names than the policy's, so they are matched "
                                            "by position, and {:?} is used for {:?}",
                                            modality.file().string(), entry.first, camera.name)});
  return entry;
}

/// Returns the dataset's camera for one of the policy's, or an empty string if none or several match.
std::string camera_for(const Camera& camera, const data::Catalog& catalog, const std::optional<VideoEntry>& entry) {
  if (entry) {
    const std::string name = entry->second.string_or("original_key", "observation.images." + entry->first);
    if (!is_one_of(name, catalog.cameras)) {
      entry->second.refuse(fmt::format("names {:?}, which is no camera of the dataset", name));
    }
    return name;
  }
  std::vector<std::string> alike;
  for (const std::string& name : catalog.cameras) {
    if (is_one_of(name, camera.keys)) return name;
    if (catalog.find(name)->is_depth) continue;
    if (std::ranges::any_of(camera.keys, [&](const std::string& key) { return last_word(key) == last_word(name); })) {
      alike.push_back(name);
    }
  }
  return alike.size() == 1 ? alike[0] : "";
}

void match_cameras(const data::Catalog& catalog, const data::Choices& choices, const Processing& processing,
                   const std::optional<Json>& modality, DatasetMatch& match) {
  std::vector<std::string> wanted;
  bool lacks_one = false;
  match.selection.cameras.clear();
  for (const Camera& camera : processing.cameras) {
    if (camera.keys.empty() || camera.use == Camera::Use::ignored || camera.use == Camera::Use::placeholder) continue;
    const std::size_t place = wanted.size();
    wanted.push_back(camera.keys[0]);
    std::string name = place < choices.cameras.size() ? choices.cameras[place] : "";
    if (choices.cameras.empty()) {
      name = camera_for(camera, catalog,
                        modality ? video_entry(*modality, processing, camera, match.selection) : std::nullopt);
    }
    lacks_one |= name.empty() && camera.use == Camera::Use::required;
    if (name.empty()) continue;
    if (!is_one_of(name, catalog.cameras)) fail_in(catalog.info_file(), "has no camera {:?}", name);
    match.selection.cameras.push_back(name);
    match.camera_keys.push_back(camera.keys[0]);
  }
  if (lacks_one || (match.camera_keys.empty() && !wanted.empty()) || choices.cameras.size() > wanted.size()) {
    fail_in(catalog.info_file(),
            "has the cameras {}, but the policy takes {}; give the dataset's in that order with --cameras",
            fmt::join(catalog.cameras, ", "), fmt::join(wanted, ", "));
  }
}

std::vector<data::Slice> slices_of(const std::vector<Group>& groups, const Json& listed, const char* usual_column) {
  std::vector<data::Slice> slices;
  for (const Group& group : groups) {
    const Json entry = listed[group.name];
    const Index start = entry["start"].integer(0, data::kMaxWidth);
    const Index count = entry["end"].integer(start, data::kMaxWidth) - start;
    if (count != group.size) {
      entry.refuse(fmt::format("has {} values, but the policy's group has {}", count, group.size));
    }
    slices.push_back({entry.string_or("original_key", usual_column), start, count});
  }
  return slices;
}

data::Selection by_modality(const Json& modality, const data::Catalog& catalog, const Processing& processing,
                            const Json& policy_modalities) {
  data::Selection selection{.state = slices_of(processing.state_groups, modality["state"], "observation.state"),
                            .action = slices_of(processing.action_groups, modality["action"], "action"),
                            .follows_isaac_groot = true};
  constexpr std::string_view kPrefix = "annotation.";
  const auto language = policy_modalities.find("language");
  const auto keys = language ? language->strings_or_none("modality_keys") : std::vector<std::string>();
  // Isaac-GR00T reads only the first key.
  const std::string key = keys.empty() ? "" : keys[0];
  if (key.starts_with(kPrefix)) {
    selection.task_column = modality["annotation"][key.substr(kPrefix.size())].string_or("original_key", key);
  } else if (is_one_of(key, catalog.episode_task_keys)) {
    selection.episode_task_key = key;
    selection.task_lead = processing.horizon / 2;
  }
  return selection;
}

}  // namespace

DatasetMatch match_dataset(const data::Catalog& catalog, data::Choices choices, const Processing& processing) {
  // A policy that renames its state was trained on the column of that name.
  const std::string& renamed = processing.state_keys[0];
  if (choices.state_key.empty() && renamed != "observation.state" && catalog.find(renamed) != nullptr) {
    choices.state_key = renamed;
  }
  const Path file = catalog.modality_file();
  const bool has_groups = processing.modalities && choices.state_key.empty() && choices.action_key.empty();
  if (has_groups && !is_file(file)) {
    fail_in(file,
            "is missing; GR00T needs it to find its groups, or else --state-key and --action-key for columns that hold "
            "them in order");
  }
  const std::optional<Json> modality =
      processing.modalities && is_file(file) ? std::optional(Json::read(file)) : std::nullopt;
  DatasetMatch match{has_groups && modality && processing.modalities
                         ? by_modality(*modality, catalog, processing, *processing.modalities)
                         : data::select(catalog, choices)};
  // ACT can read a simulator's state beside the robot's, or neither.
  if (!processing.modalities && processing.state_dim == 0) match.selection.state.clear();
  const auto is_column = [&](const Group& group) { return catalog.find(group.name) != nullptr; };
  if (!processing.modalities && choices.state_key.empty() && !processing.state_groups.empty() &&
      std::ranges::all_of(processing.state_groups, is_column)) {
    match.selection.state.clear();
    for (const Group& group : processing.state_groups) {
      match.selection.state.push_back(data::whole_column(catalog, group.name));
    }
  }
  for (const auto& [slices, size] :
       {std::pair(&match.selection.state, processing.state_dim), {&match.selection.action, processing.action_dim}}) {
    if (data::width_of(*slices) == size) continue;
    fail_in(catalog.info_file(), "{:?} has {} values, but the policy has {}", data::key_of(*slices),
            data::width_of(*slices), size);
  }
  match_cameras(catalog, choices, processing, modality, match);
  match.action_names = data::labels_of(catalog, match.selection.action);
  if (match.action_names.empty()) match.action_names = data::places_of(match.selection.action);
  return match;
}

Observation DatasetMatch::observation_at(const data::Dataset& dataset, Index frame, data::Decoder& decoder) const {
  Observation observation = dataset.observation(frame, decoder);
  const std::map<std::string, Image> images = std::exchange(observation.images, {});
  for (std::size_t i = 0; i < camera_keys.size(); ++i) {
    observation.images[camera_keys[i]] = images.at(selection.cameras[i]);
  }
  return observation;
}

}  // namespace sinew::cli
