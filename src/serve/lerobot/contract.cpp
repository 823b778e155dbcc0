#include "serve/lerobot/contract.h"

#include <fmt/ranges.h>

#include <charconv>

#include "base/digest.h"
#include "base/text.h"
#include "formats/image/image.h"
#include "processing/query.h"

namespace sinew::serve::lerobot {
namespace {

using List = Message::List;
using Map = Message::Map;

constexpr double kDefaultFps = 30;

std::vector<std::string> names_or_numbers(const std::vector<std::string>& names, Index size) {
  if (std::ssize(names) == size) return names;
  std::vector<std::string> numbered;
  for (Index i = 0; i < size; ++i) numbered.push_back(fmt::format("joint_{}", i));
  return numbered;
}

/// Drops the prefixes of both LeRobot's and openpi's camera names.
std::string plain_name(std::string_view camera) {
  const std::string_view name = short_name(camera);
  return std::string(name.substr(name.rfind('/') + 1));
}

Size parse_size(std::string_view text) {
  Size size;
  const auto [middle, width_error] = std::from_chars(text.begin(), text.end(), size.width);
  const bool has_x = width_error == std::errc() && middle != text.end() && *middle == 'x';
  if (!has_x ||
      std::from_chars(middle + 1, text.end(), size.height) != std::from_chars_result{text.end(), std::errc()}) {
    fail("--cameras has the size {:?}, but it must be like 640x480", text);
  }
  blaming("--cameras", [&] { check_image_size(size.width, size.height); });
  return size;
}

std::vector<Feature> camera_features(const Checkpoint& checkpoint, std::vector<std::string> given) {
  std::vector<const Camera*> cameras;
  std::vector<std::string> known;
  for (const Camera& camera : checkpoint.processing.cameras) {
    if (camera.keys.empty() || (camera.use != Camera::Use::required && camera.use != Camera::Use::optional)) continue;
    cameras.push_back(&camera);
    // As on LeRobot's server, the default is the model's own name, and the client applies any renaming.
    known.push_back(plain_name(is_one_of(camera.name, camera.keys) ? camera.name : camera.keys[0]));
  }
  if (given.empty()) given = known;

  std::vector<Feature> features;
  for (const std::string& word : given) {
    const std::size_t equals = word.find('=');
    const std::string name = plain_name(word.substr(0, equals));
    const auto found = std::ranges::find_if(
        cameras, [&](const Camera* camera) { return std::ranges::count(camera->keys, name, plain_name) > 0; });
    if (found == cameras.end()) {
      fail("--cameras has {:?}, but the policy's cameras are {}; give those names here, and --rename_map to LeRobot",
           name, fmt::join(known, ", "));
    }
    const Camera& camera = **found;
    if (std::ranges::count(features, camera.keys[0], &Feature::key) > 0) fail("--cameras has {:?} twice", name);
    const std::optional<Size> size = equals != std::string::npos ? parse_size(word.substr(equals + 1)) : camera.size;
    if (!size) {
      fail("the checkpoint does not record the size of {:?}; give the robot's, as in --cameras {}=640x480", name,
           fmt::join(known, "=640x480,"));
    }
    blaming(name, [&] { checkpoint.input_builder->plan(*size, camera); });
    features.push_back({"observation.images." + name, camera.keys[0], {size->height, size->width, 3}});
  }
  for (std::size_t i = 0; i < cameras.size(); ++i) {
    if (cameras[i]->use == Camera::Use::required &&
        std::ranges::count(features, cameras[i]->keys[0], &Feature::key) == 0) {
      fail("--cameras lacks {:?}, without which the policy cannot run", known[i]);
    }
  }
  return features;
}

std::vector<Feature> state_features(const Processing& processing) {
  if (processing.state_dim == 0) return {};
  // Only a LeRobot policy with a simulator's state has groups that are features of their own.
  if (processing.state_groups.empty() || !processing.state_groups[0].name.starts_with("observation.")) {
    return {{"observation.state",
             processing.state_keys[0],
             {processing.state_dim},
             names_or_numbers(processing.state_names, processing.state_dim)}};
  }
  std::vector<Feature> features;
  auto name = processing.state_names.begin();
  for (const auto& [group, size] : processing.state_groups) {
    std::vector<std::string> names =
        group == "observation.state" ? processing.action_names : std::vector<std::string>();
    if (!processing.state_names.empty()) {
      names.assign(name, name + size);
      name += size;
    }
    features.push_back({group, group, {size}, names_or_numbers(names, size)});
  }
  return features;
}

/// LeRobot records the rate only if the policy was trained with a simulator.
std::optional<double> trained_fps(const Checkpoint& checkpoint) {
  const Path file = checkpoint.folder / "train_config.json";
  const std::optional<Json> simulator = is_file(file) ? Json::read_with_nans(file, 4 * kMiB).find("env") : std::nullopt;
  const double fps = simulator ? simulator->number_or("fps", 0) : 0;
  return fps > 0 ? std::optional(fps) : std::nullopt;
}

std::string artifact_of(const Checkpoint& checkpoint, std::span<const std::string> flags) {
  // The first flag is the checkpoint's path, which does not matter.
  std::string text = fmt::format("{} {}", sample_fingerprint(checkpoint.model), flags.subspan(flags.empty() ? 0 : 1));
  for (const Normalizer& normalizer : checkpoint.processing.statistics) {
    text += fmt::format("{}{}", normalizer.first.values, normalizer.second.values);
  }
  return "sinew:" + digest_of(text);
}

template <class Range>
Message list_of(const Range& values) {
  List list;
  for (const auto& value : values) list.push_back({value});
  return {list};
}

}  // namespace

bool is_segment(std::string_view text) {
  const auto is_plain = [](char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  };
  return !text.empty() && text.size() <= 128 && is_plain(text[0]) &&
         std::ranges::all_of(text, [&](char c) { return is_plain(c) || c == '_' || c == '.' || c == '-'; });
}

Contract::Contract(const Checkpoint& checkpoint, const DeploymentSettings& settings, std::span<const std::string> flags,
                   const Reporter& reporter)
    : processing(checkpoint.processing),
      deployment(settings.name),
      semantics(settings.semantics.empty() ? settings.name : settings.semantics),
      artifact(artifact_of(checkpoint, flags)),
      // With temporal ensembling, n_action_steps is 1, which would leave the robot nothing to execute while it waits.
      action_steps(settings.action_steps.value_or(processing.ensemble_coefficient ? processing.horizon
                                                                                  : processing.action_steps)),
      can_be_guided(checkpoint.model.steps > 0),
      modes{"chunk", "rtc_guided"},
      features(state_features(processing)),
      action{"action", "", {processing.action_dim}, names_or_numbers(processing.action_names, processing.action_dim)} {
  if (!is_utf8(semantics) || strip(semantics).empty()) fail("--semantics must be text");
  if (action_steps > processing.horizon) {
    fail("--action-steps is {}, but a chunk has only {} actions", action_steps, processing.horizon);
  }
  if (processing.chunking.max_trained_delay > 0) modes.emplace_back("rtc_trained");
  std::ranges::copy(camera_features(checkpoint, settings.cameras), std::back_inserter(features));
  const std::optional<double> known_fps = settings.fps ? settings.fps : trained_fps(checkpoint);
  fps = known_fps.value_or(kDefaultFps);
  if (!known_fps) reporter.warn("the checkpoint does not record its rate, so it is 30 Hz; give the dataset's as --fps");
  if (processing.action_names.empty()) {
    reporter.warn("the checkpoint names no joints, so they are joint_0 and so on; give the robot's names as --joints");
  } else if (std::ranges::none_of(processing.action_names,
                                  [](const auto& name) { return name.find('.') != name.npos; })) {
    reporter.warn(
        fmt::format("LeRobot's robots name their joints as in {:?}; if yours does, give its names as --joints",
                    processing.action_names[0] + ".pos"));
  }
}

Message Contract::describe(const Feature& feature) const {
  return {Map{{"name", {feature.name}},
              {"shape", list_of(feature.shape)},
              {"dtype", {std::string(feature.is_image() ? "uint8" : "float32")}},
              {"kind", {std::string(feature.is_image() ? "rgb" : "tensor")}},
              {"names", list_of(feature.names)},
              {"semantics", {semantics}}}};
}

Message Contract::capabilities() const {
  List described;
  for (const Feature& feature : features) described.push_back(describe(feature));
  // LeRobot's client fails on any key that it does not know.
  return {Map{{"modes", list_of(modes)},
              {"prediction_steps", {processing.horizon}},
              {"execution_steps", {action_steps}},
              {"action_interval", {1 / fps}},
              {"features", {described}},
              {"action_feature", describe(action)},
              {"language", {false}},
              {"training_max_delay", {processing.chunking.max_trained_delay}},
              {"rtc_horizon", {std::min(processing.chunking.execution_horizon, processing.horizon)}},
              {"current_observation_only", {true}},
              {"retains_session_state", {true}},
              {"action_representation", {std::string("canonical")}}}};
}

}  // namespace sinew::serve::lerobot
