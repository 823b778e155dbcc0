#include "cli/support/dataset_match.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "data/modality.h"

namespace sinew::cli {
namespace {

std::string_view last_word(std::string_view name) { return name.substr(name.find_last_of("./") + 1); }

/// Returns the dataset's camera for one of the policy's, or an empty string if none or several match.
std::string camera_for(const Camera& camera, const data::Catalog& catalog) {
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
                   DatasetMatch& match) {
  std::vector<const Camera*> taken;
  std::vector<std::string> wanted;
  for (const Camera& camera : processing.cameras) {
    if (camera.keys.empty() || camera.use == Camera::Use::ignored || camera.use == Camera::Use::placeholder) continue;
    taken.push_back(&camera);
    wanted.push_back(camera.keys[0]);
  }
  std::vector<std::string> names = choices.cameras;
  if (names.empty() && processing.modalities && is_file(catalog.modality_file())) {
    names = data::Modality(catalog, {}).cameras(wanted, match.selection.findings);
  }
  names.resize(wanted.size());
  bool lacks_one = false;
  match.selection.cameras.clear();
  for (std::size_t i = 0; i < taken.size(); ++i) {
    const Camera& camera = *taken[i];
    const std::string name = names[i].empty() && choices.cameras.empty() ? camera_for(camera, catalog) : names[i];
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

data::Selection by_modality(const data::Catalog& catalog, const Processing& processing, const Json& config) {
  const auto lack_file = [&] {
    fail_in(catalog.modality_file(),
            "is missing; GR00T needs it to find its groups, or else --state-key and --action-key for columns that hold "
            "them in order");
  };
  const data::Modality modality(catalog, {});
  for (const auto& [kind, groups] :
       {std::pair("state", &processing.state_groups), {"action", &processing.action_groups}}) {
    for (const Group& group : *groups) {
      // Without the file, only a policy that Sinew trained on such a dataset has the right groups.
      if (!modality.is_stored() && !is_one_of(group.name, modality.keys(kind))) lack_file();
      const Index count = modality.slice(kind, group.name).count;
      if (count == group.size) continue;
      if (!modality.is_stored()) lack_file();
      fail_in(catalog.modality_file(), "\"{}.{}\" has {} values, but the policy's group has {}", kind, group.name,
              count, group.size);
    }
  }
  return modality.select(config);
}

}  // namespace

DatasetMatch match_dataset(const data::Catalog& catalog, data::Choices choices, const Processing& processing) {
  // A policy that renames its state was trained on the column of that name.
  const std::string& renamed = processing.state_keys[0];
  if (choices.state_key.empty() && renamed != "observation.state" && catalog.find(renamed) != nullptr) {
    choices.state_key = renamed;
  }
  DatasetMatch match{processing.modalities && choices.state_key.empty() && choices.action_key.empty()
                         ? by_modality(catalog, processing, *processing.modalities)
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
  match_cameras(catalog, choices, processing, match);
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
