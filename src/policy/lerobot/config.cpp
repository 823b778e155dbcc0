#include <array>

#include "base/text.h"
#include "policy/lerobot/lerobot.h"

namespace sinew::lerobot {
namespace {

constexpr Index kMaxCameras = 16;
constexpr Index kMaxHorizon = 1024;
constexpr Index kMaxDim = 1024;
constexpr Index kMaxImageSize = 1024;
constexpr std::string_view kPlaceholder = "observation.images.empty_camera_";

/// Options that are read here, that the pipelines or the tensors' shapes repeat, or that inference does not use.
constexpr auto kKnownOptions = std::to_array<std::string_view>({"type",
                                                                "input_features",
                                                                "output_features",
                                                                "n_obs_steps",
                                                                "dtype",
                                                                "chunk_size",
                                                                "max_state_dim",
                                                                "max_action_dim",
                                                                "num_inference_steps",
                                                                "min_period",
                                                                "max_period",
                                                                "image_resolution",
                                                                "empty_cameras",
                                                                "rtc_config",
                                                                "rtc_training_max_delay",
                                                                "paligemma_variant",
                                                                "action_expert_variant",
                                                                "tokenizer_max_length",
                                                                "normalization_mapping",
                                                                "use_relative_actions",
                                                                "relative_exclude_joints",
                                                                "action_feature_names",
                                                                "n_action_steps",
                                                                "device",
                                                                "use_amp",
                                                                "push_to_hub",
                                                                "repo_id",
                                                                "private",
                                                                "tags",
                                                                "license",
                                                                "gradient_checkpointing",
                                                                "freeze_vision_encoder",
                                                                "train_expert_only"});
constexpr auto kUnusedPrefixes = std::to_array<std::string_view>(
    {"optimizer_", "scheduler_", "time_sampling_", "compile_", "pretrained_", "memory_"});

void check_options(const Json& config, const Reporter& reporter) {
  for (const auto& [key, value] : config.members()) {
    const auto starts_key = [&](std::string_view prefix) { return key.starts_with(prefix); };
    if (is_one_of(key, kKnownOptions) || std::ranges::any_of(kUnusedPrefixes, starts_key)) continue;
    if (is_one_of(key, {"use_peft", "use_visual_memory", "use_proprioceptive_memory"})) {
      if (!value.is_off()) value.refuse("is on, which changes the actions and which Sinew does not support");
    } else if (value.is_off()) {
      reporter.warn(fmt::format("{}: the unknown option {:?} is {}, and is taken to be switched off",
                                config.file().string(), key, value.brief()));
    } else {
      value.refuse("is an unknown option, and could change the actions; if it does not, remove it");
    }
  }
  if (config.number_or("n_obs_steps", 1) != 1) config["n_obs_steps"].refuse("must be 1: Sinew takes no history");
}

models::pi::Config read_model(const Json& config) {
  const Json type = config["type"];
  if (!is_one_of(type.string(), {"pi0", "pi05"})) {
    type.refuse(fmt::format("is {}, but Sinew runs pi0 and pi05", type.brief()));
  }
  const std::string dtype = config.string_or("dtype", "float32");
  if (!is_one_of(dtype, {"float32", "bfloat16"})) config["dtype"].refuse("must be float32 or bfloat16");

  models::pi::Config model{.version = type.string() == "pi0" ? models::pi::Version::pi0 : models::pi::Version::pi05,
                           .round_rope_frequencies = dtype == "bfloat16"};
  model.horizon = config.integer_or("chunk_size", model.horizon, 1, kMaxHorizon);
  model.padded_state_dim = config.integer_or("max_state_dim", model.padded_state_dim, 1, kMaxDim);
  model.padded_action_dim = config.integer_or("max_action_dim", model.padded_action_dim, 1, kMaxDim);
  model.steps = config.integer_or("num_inference_steps", model.steps, 1, kMaxSteps);
  for (const auto& [key, period] :
       {std::pair("min_period", &model.min_period), std::pair("max_period", &model.max_period)}) {
    *period = config.number_or(key, *period);
    if (*period <= 0) config[key].refuse("must be positive");
  }
  if (const auto resolution = config.find("image_resolution")) {
    const std::vector<Json> sides = resolution->items();
    if (sides.size() != 2 || sides[0].number() != sides[1].number()) resolution->refuse("must be two equal numbers");
    model.image_size = sides[0].integer(1, kMaxImageSize);
  }
  return model;
}

Index vector_size(const Json& feature, Index limit) {
  const std::vector<Json> shape = feature["shape"].items();
  if (shape.size() != 1) feature["shape"].refuse("must hold one number");
  return shape[0].integer(1, limit);
}

void read_features(const Json& config, Checkpoint& checkpoint) {
  Processing& processing = checkpoint.processing;
  const Json inputs = config["input_features"];
  const auto add_camera = [&](const std::string& name) {
    if (std::ranges::count(processing.cameras, name, &Camera::name) > 0) return;
    if (std::ssize(processing.cameras) == kMaxCameras) {
      inputs.refuse(fmt::format("is past the limit of {} cameras", kMaxCameras));
    }
    processing.cameras.push_back({.name = name, .keys = {name}, .is_placeholder = name.starts_with(kPlaceholder)});
  };
  for (const auto& [name, feature] : inputs.members()) {
    if (feature["type"].string() == "VISUAL") {
      add_camera(name);
    } else if (name != kState) {
      checkpoint.assumptions.push_back(fmt::format("{} is listed as an input, but the model does not read it", name));
    }
  }
  if (processing.cameras.empty()) inputs.refuse("has no camera");
  for (Index i = 0; i < config.integer_or("empty_cameras", 0, 0, kMaxCameras); ++i) {
    add_camera(fmt::format("{}{}", kPlaceholder, i));
  }
  checkpoint.config.cameras = std::ssize(processing.cameras);

  // Only π0 pads its state; π0.5 writes as many numbers as it is given.
  const bool padded = checkpoint.config.version == models::pi::Version::pi0;
  processing.state_dim = vector_size(inputs[kState], padded ? checkpoint.config.padded_state_dim : kMaxDim);
  processing.state_dim_source = "observation.state in config.json";
  processing.action_dim = vector_size(config["output_features"][kAction], checkpoint.config.padded_action_dim);
  processing.action_steps =
      std::min(checkpoint.config.horizon, config.integer_or("n_action_steps", kMaxHorizon, 1, kMaxHorizon));
}

void note_assumptions(const Json& config, Checkpoint& checkpoint) {
  std::vector<std::string>& notes = checkpoint.assumptions;
  const bool pi05 = checkpoint.config.version == models::pi::Version::pi05;
  notes.push_back(fmt::format("preprocessing is that of LeRobot 0.5 and later: images are padded with black{}",
                              pi05 ? ", and the prompt holds only the robot's own state values" : ""));
  notes.push_back(fmt::format(
      "sizes come from the tensors' shapes; SigLIP has {} heads, and Gemma one K/V head and a RoPE base of {}",
      models::pi::kVisionHeads, models::pi::kRopeBase));
  notes.emplace_back(checkpoint.config.round_rope_frequencies
                         ? "RoPE frequencies are rounded to bfloat16, as in LeRobot when \"dtype\" is bfloat16"
                         : "RoPE frequencies are float32, as in LeRobot when \"dtype\" is float32");
  notes.emplace_back("arithmetic is float32, on the weights as stored");
  for (const char* key : {"chunk_size", "num_inference_steps", "max_state_dim", "max_action_dim", "image_resolution",
                          "min_period", "max_period", "dtype"}) {
    if (!config.find(key)) {
      notes.push_back(fmt::format("config.json has no {:?}, so it is LeRobot's default", std::string_view(key)));
    }
  }
  if (config.find("rtc_config") || config.number_or("rtc_training_max_delay", 0) != 0) {
    notes.emplace_back(
        "real-time chunking is configured, but each chunk is sampled on its own, as LeRobot samples a first chunk");
  }
}

}  // namespace

void read_config(const Json& config, Checkpoint& checkpoint, const Reporter& reporter) {
  checkpoint.config = read_model(config);
  check_options(config, reporter);
  read_features(config, checkpoint);
  note_assumptions(config, checkpoint);
}

}  // namespace sinew::lerobot
