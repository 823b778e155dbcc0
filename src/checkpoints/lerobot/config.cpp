#include "checkpoints/lerobot/config.h"

#include "base/text.h"
#include "processing/chunking.h"

namespace sinew::lerobot {
namespace {

constexpr std::string_view kPlaceholder = "observation.images.empty_camera_";

/// Every policy has these options. They are read here, repeated by the pipelines, or not used at inference.
constexpr std::string_view kCommonOptions =
    "type input_features output_features n_obs_steps normalization_mapping n_action_steps device dtype use_amp "
    "use_peft trust_remote_code "
    "push_to_hub repo_id private tags license optimizer_* scheduler_* pretrained_*";

Index vector_size(const Json& feature, Index limit) {
  const std::vector<Json> shape = feature["shape"].items();
  if (shape.size() != 1) feature["shape"].refuse("must hold one number");
  return shape[0].integer(1, limit);
}

/// Returns nothing for a shape that is not that of an RGB image, since most models never read it.
std::optional<Size> image_size(const Json& feature) {
  const auto shape = feature.find("shape");
  const std::vector<Json> sides = shape && shape->is_list() ? shape->items() : std::vector<Json>();
  const auto is_side = [](const Json& side) {
    return side.is_integer() && side.number() >= 1 && side.number() <= 4096;
  };
  if (sides.size() != 3 || !std::ranges::all_of(sides, is_side)) return std::nullopt;
  const std::size_t height = sides[0].number() == 3 ? 1 : 0;
  return Size{static_cast<Index>(sides[height + 1].number()), static_cast<Index>(sides[height].number())};
}

/// Returns no names unless there is a distinct one for each value. LeRobot runs without them too.
std::vector<std::string> names_in(const std::optional<Json>& list, Index size) {
  if (!list || !list->is_list() || !std::ranges::all_of(list->items(), &Json::is_string)) return {};
  const std::vector<std::string> names = list->strings();
  const bool fit = std::ssize(names) == size && std::ssize(std::set(names.begin(), names.end())) == size;
  return fit ? names : std::vector<std::string>();
}

}  // namespace

std::vector<StateFeature> state_features(const Processing& processing) {
  if (std::ranges::count(processing.state_groups, kEnvironmentState, &Group::name) == 0) {
    return std::vector<StateFeature>(processing.state_dim > 0 ? 1 : 0, {kState, "STATE", 0, processing.state_dim});
  }
  std::vector<StateFeature> features;
  Index first = 0;
  for (const auto& [name, size] : processing.state_groups) {
    features.push_back({name, name == kState ? "STATE" : "ENV", std::exchange(first, first + size), size});
  }
  return features;
}

void check_options(const Loading& loading, const Json& config, std::string_view known, std::string_view unsupported) {
  loading.check_options(config, fmt::format("{} {}", kCommonOptions, known), unsupported);
  if (config.number_or("n_obs_steps", 1) != 1) {
    loading.assume("n_obs_steps is not 1, but as in LeRobot this model sees only the current observation");
  }
}

void read_features(const Loading& loading, const Json& config, const ModelLimits& model) {
  Processing& processing = loading.checkpoint.processing;
  const Json inputs = config["input_features"];
  const auto add_camera = [&](const std::string& name) {
    if (std::ranges::count(processing.cameras, name, &Camera::name) > 0) return;
    if (std::ssize(processing.cameras) == kMaxCameras) {
      inputs.refuse(fmt::format("is past the limit of {} cameras", kMaxCameras));
    }
    processing.cameras.push_back(
        {.name = name,
         .keys = {name},
         .use = name.starts_with(kPlaceholder) ? Camera::Use::placeholder : Camera::Use::optional});
  };
  for (const auto& [name, feature] : inputs.members()) {
    if (feature["type"].string() == "VISUAL") {
      add_camera(name);
      processing.cameras.back().size = image_size(feature);
    } else if (name != kState && !(name == kEnvironmentState && model.takes_any_inputs)) {
      loading.assume(fmt::format("{} is listed as an input, but the model does not read it", name));
    }
  }
  const bool reads_environment = model.takes_any_inputs && inputs.find(kEnvironmentState);
  if (processing.cameras.empty() && !reads_environment) inputs.refuse("has no camera");
  for (Index i = 0; i < config.integer_or("empty_cameras", 0, 0, kMaxCameras); ++i) {
    add_camera(fmt::format("{}{}", kPlaceholder, i));
  }

  if (!model.takes_any_inputs || inputs.find(kState)) {
    processing.state_dim = vector_size(inputs[kState], model.max_state_dim);
  }
  processing.state_dim_source =
      reads_environment ? "input_features in config.json" : "observation.state in config.json";
  if (reads_environment) {
    if (processing.state_dim > 0) processing.state_groups.push_back({kState, static_cast<int>(processing.state_dim)});
    const Index size = vector_size(inputs[kEnvironmentState], model.max_state_dim);
    processing.state_groups.push_back({kEnvironmentState, static_cast<int>(size)});
    processing.state_dim += size;
  }
  processing.action_dim = vector_size(config["output_features"][kAction], model.max_action_dim);
  processing.action_steps = std::min(model.horizon, config.integer_or("n_action_steps", kMaxHorizon, 1, kMaxHorizon));
  processing.action_names = names_in(config.find("action_feature_names"), processing.action_dim);
}

void read_chunking(const Loading& loading, const Json& config, Index max_trained_delay) {
  Chunking& chunking = loading.checkpoint.processing.chunking;
  chunking.max_trained_delay = max_trained_delay;
  const auto given = config.find("rtc_config");
  if (!given) return;
  loading.check_options(*given, "enabled mode prefix_attention_schedule max_guidance_weight execution_horizon debug*");
  chunking.mode = given->string_or("mode", chunking.mode);
  if (!is_one_of(chunking.mode, kChunkingModes)) (*given)["mode"].refuse("must be guided or trained");
  if (chunking.mode == "trained" && max_trained_delay == 0) {
    (*given)["mode"].refuse("is trained, but that needs a π0.5 with rtc_training_max_delay above 0");
  }
  chunking.schedule = ascii_lower(given->string_or("prefix_attention_schedule", chunking.schedule));
  if (!is_one_of(chunking.schedule, kChunkingSchedules)) {
    (*given)["prefix_attention_schedule"].refuse("must be LINEAR, EXP, ONES or ZEROS");
  }
  chunking.execution_horizon = given->integer_or("execution_horizon", chunking.execution_horizon, 1, kMaxHorizon);
  chunking.max_guidance_weight = given->number_or("max_guidance_weight", chunking.max_guidance_weight);
  if (chunking.max_guidance_weight <= 0 || !is_finite_float(chunking.max_guidance_weight)) {
    (*given)["max_guidance_weight"].refuse("must be positive");
  }
}

void read_periods(const Json& config, double& min_period, double& max_period) {
  for (const auto& [key, period] : {std::pair("min_period", &min_period), std::pair("max_period", &max_period)}) {
    *period = config.number_or(key, *period);
    if (*period <= 0) config[key].refuse("must be positive");
  }
}

void note_defaults(const Loading& loading, const Json& config, std::span<const std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (!config.find(key)) loading.assume(fmt::format("config.json has no {:?}, so it is LeRobot's default", key));
  }
}

}  // namespace sinew::lerobot
