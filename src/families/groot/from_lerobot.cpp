// Loads GR00T N1.7 from the folders that LeRobot saves.
#include "base/text.h"
#include "checkpoints/isaac_groot/transforms.h"
#include "checkpoints/lerobot/buffers.h"
#include "checkpoints/lerobot/weights.h"
#include "families/groot/lerobot_actions.h"
#include "families/groot/n1_7.h"

namespace sinew::groot {
namespace {

constexpr const char* kPublishedBase = "nvidia/GR00T-N1.7-3B";
constexpr const char* kDefaultTask = "Perform the task.";

/// These options are read here, repeated by the pipelines or the tensors' shapes, or not used at inference.
constexpr std::string_view kLeRobotOptions =
    "chunk_size max_state_dim max_action_dim base_model_path action_decode_transform embodiment_tag tune_* "
    "num_inference_timesteps rtc_ramp_rate rtc_config use_flash_attention use_relative_actions relative_exclude_joints "
    "warmup_ratio use_bf16 model_params_fp32 image_size lora_* video_backend balance_* dataset_paths output_dir "
    "save_steps max_steps batch_size dataloader_num_workers report_to resume model_version "
    "tokenizer_assets_repo";

/// LeRobot takes the action head's settings from the base model, and does not save them.
n1_7::Setup read_base(const Loading& loading, const Json& config) {
  const std::string base = config.string_or("base_model_path", kPublishedBase);
  if (ascii_lower(base).find("n1.5") != std::string::npos || config.find("tokenizer_assets_repo")) {
    config.refuse("is for GR00T N1.5, but of LeRobot's GR00T models Sinew runs only N1.7");
  }
  std::optional<Path> file =
      is_file(Path(base) / "config.json") ? std::optional(Path(base) / "config.json") : std::nullopt;
  if (!file && hub::is_id(base)) file = hub::Repository(base, loading.reporter).cached("config.json");
  if (file && Json::read(*file).string_or("model_type", "") == "Gr00tN1d7") {
    loading.assume("the action head's settings come from " + file->string());
    return read_n1_7_config(loading, Json::read(*file));
  }
  const std::string fact = fmt::format("the action head has the settings of {}: 32 heads, a horizon of {} and 4 steps",
                                       kPublishedBase, n1_7::kHorizon);
  base.starts_with("nvidia/GR00T-N1.7")
      ? loading.assume(fact)
      : loading.guess(fmt::format("its base, {}, is not on this machine, so {}", base, fact));
  return {.model = {.max_text_tokens = kMaxTextTokens,
                    .horizon = n1_7::kHorizon,
                    .dit_heads = 32,
                    .text_every = 2,
                    .steps = 4,
                    .time_buckets = 1000}};
}

void read_head_shapes(models::Weights& weights, models::groot::Config& model) {
  const auto dims_of = [&](const char* name) {
    return weights.take(name, {models::kAny, models::kAny, models::kAny}).dims();
  };
  constexpr const char* kEncoder = "action_head.action_encoder.W1.W";
  model.padded_state_dim = dims_of("action_head.state_encoder.layer1.W")[1];
  model.padded_action_dim = dims_of(kEncoder)[1];
  if (dims_of(kEncoder)[2] % model.dit_heads != 0) {
    weights.refuse(kEncoder, fmt::format("is {} wide, which is not divisible by the {} attention heads",
                                         dims_of(kEncoder)[2], model.dit_heads));
  }
  model.dit_head_dim = dims_of(kEncoder)[2] / model.dit_heads;
  model.dit_layers = weights.count_layers("action_head.model.transformer_blocks");
  model.norms_context = weights.contains("action_head.vlln.weight");
  model.adds_positions = weights.contains("action_head.position_embedding.weight");
}

/// The cameras go in the order of `video_modality_keys`, and the others are dropped. If none matches, or there are no
/// such keys, they go in alphabetical order.
void order_cameras(const Json& options, std::vector<Camera>& cameras) {
  std::vector<std::string> order;
  const auto add = [&](const std::string& name) {
    const bool is_there = std::ranges::count(cameras, name, &Camera::name) > 0;
    if (is_there) order.push_back(name);
    return is_there;
  };
  for (const std::string& key : options.strings_or_none("video_modality_keys")) {
    if (!add("observation.images." + key) && key == "wrist_image") add("observation.images.image2");
  }
  std::ranges::sort(cameras, {}, &Camera::name);
  if (order.empty()) {
    for (const Camera& camera : cameras) {
      if (camera.name.starts_with("observation.images")) order.push_back(camera.name);
    }
  }
  if (order.empty() && !add("observation.image")) options.refuse("reads none of the cameras in config.json");
  std::ranges::stable_sort(cameras, {},
                           [&](const Camera& camera) { return std::ranges::find(order, camera.name) - order.begin(); });
  for (Camera& camera : std::span(cameras).subspan(std::min(order.size(), cameras.size()))) {
    camera.use = Camera::Use::ignored;
  }
}

/// LeRobot has only the current frame, and repeats it for a model that was trained on several.
void repeat_frames(const Json& options, std::vector<Camera>& cameras) {
  const Index frames = options.integer_or("video_horizon", 1, 0, kMaxCameras / std::ssize(cameras));
  std::vector<Camera> earlier;
  for (Index frame = 1 - frames; frame < 0; ++frame) {
    for (const Camera& camera : cameras) {
      if (camera.use == Camera::Use::ignored) continue;
      earlier.push_back({.name = fmt::format("{}[{}]", camera.name, frame),
                         .use = Camera::Use::placeholder,
                         .earlier_frame_of = camera.name});
    }
  }
  cameras.insert(cameras.begin(), earlier.begin(), earlier.end());
}

void read_packing(const Loading& loading, const Json& step, const Json& options, n1_7::Setup& setup) {
  Processing& processing = loading.checkpoint.processing;
  if (options.string_or("language_key", "task") != "task") options["language_key"].refuse("must be \"task\"");
  processing.embodiment = options.string_or("embodiment_tag", "new_embodiment");
  loading.checkpoint.embodiments = {processing.embodiment};
  if (!loading.options.embodiment.empty() &&
      ascii_lower(loading.options.embodiment) != ascii_lower(processing.embodiment)) {
    fail_in(loading.files.folder(), "has no embodiment {:?}; it was fine-tuned for {}", loading.options.embodiment,
            processing.embodiment);
  }
  setup.model.embodiment = options["embodiment_mapping"].integer_or(processing.embodiment, 0, 0, kMaxDim);
  processing.horizon =
      std::min(processing.horizon, options.integer_or("valid_action_horizon", kMaxHorizon, 1, kMaxHorizon));
  order_cameras(options, processing.cameras);
  repeat_frames(options, processing.cameras);

  processing.before.push_back(transforms::remember_state());
  if (const auto range = options.boolean_or("normalize_min_max", true)
                             ? read_range(loading, step, lerobot::kState, processing.state_dim, 1)
                             : std::nullopt) {
    const bool clips = options.boolean_or("clip_outliers", true);
    processing.before.push_back(
        transforms::watching_state(isaac_groot::normalize(*range, {0, processing.state_dim}, clips), *range, 0, 0));
  }
  const Transform fill_in{fmt::format("replace an empty prompt by {:?}", std::string_view(kDefaultTask)),
                          [](Frame& frame) {
                            if (frame.prompt.empty()) frame.prompt = kDefaultTask;
                          }};
  processing.default_prompt = kDefaultTask;
  processing.before.push_back(fill_in);
  if (options.boolean_or("formalize_language", true)) {
    processing.before.insert(processing.before.end(), {formalize_prompt(), fill_in});
  }
}

void read_encoding(const Loading& loading, const Json& options, n1_7::Setup& setup) {
  const std::vector<Json> target = options["image_target_size"].items();
  if (target.size() != 2) options["image_target_size"].refuse("must hold a height and a width");
  const bool letterboxes =
      chosen_letterbox(loading.options).value_or(options.boolean_or("letter_box_transform", false));
  const auto side = [&](int axis) { return target[axis].integer(ImagePipeline::kSmallest, ImagePipeline::kLargest); };
  setup.images = read_image_pipeline(options, letterboxes, side(0));
  if (!options.boolean_or("use_albumentations", false)) setup.images.stretched_to = Size{side(1), side(0)};
  if (setup.backbone == n1_7::kCosmos) setup.backbone = options.string_or("model_name", n1_7::kCosmos);
}

void read_lerobot_pipelines(const Loading& loading, const Json& config, n1_7::Setup& setup) {
  constexpr std::string_view kEncoding = "groot_n1_7_vlm_encode_v1";
  std::vector<lerobot::StepKind> steps = action_steps(loading, config);
  steps.push_back(
      {.name = "groot_n1_7_pack_inputs_v1",
       .class_name = "GrootN17PackInputsStep",
       .options = {"state_horizon", "action_horizon", "valid_action_horizon", "video_horizon", "max_state_dim",
                   "max_action_dim", "language_key", "formalize_language", "embodiment_tag", "embodiment_mapping",
                   "normalize_min_max", "state_dropout_prob", "clip_outliers", "use_percentiles", "video_modality_keys",
                   "raw_stats", "modality_config"},
       .read = [&](const Json& step, const Json& options) { read_packing(loading, step, options, setup); },
       .precedes = kEncoding,
       .if_missing = "the model would not see the state"});
  steps.push_back({.name = kEncoding,
                   .class_name = "GrootN17VLMEncodeStep",
                   .options = {"model_name", "image_crop_size", "image_target_size", "shortest_image_edge",
                               "crop_fraction", "use_albumentations", "letter_box_transform", "device"},
                   .read = [&](const Json& /*step*/, const Json& options) { read_encoding(loading, options, setup); },
                   .if_missing = "the model would not see the images"});
  // These steps do their own normalisation, whatever the config's mapping says.
  lerobot::read_pipelines(loading, config,
                          {.formulas = Formulas::lerobot, .max_state_dim = 0, .steps = steps, .has_usual_steps = false},
                          std::nullopt);
  if (loading.purpose == Purpose::run && loading.checkpoint.processing.after.empty()) {
    fail_in(loading.files.folder() / "policy_postprocessor.json",
            "has no step that turns the actions into the robot's units");
  }
}

}  // namespace

void load_from_lerobot(const Loading& loading, const Json& config) {
  Processing& processing = loading.checkpoint.processing;
  n1_7::Setup setup = read_base(loading, config);
  models::groot::Config& model = setup.model;
  lerobot::check_options(loading, config, kLeRobotOptions, "");
  lerobot::LazyWeights weights(loading, config, lerobot::reader_without("_groot_model."));
  loading.checkpoint.layout = lerobot::layout_name(false, weights.is_adapter());
  model.steps = loading.options.steps != 0 ? loading.options.steps
                                           : config.integer_or("num_inference_timesteps", model.steps, 1, kMaxSteps);
  // With a weight above the number of steps, the first step would overshoot.
  processing.chunking.max_guidance_weight = static_cast<double>(model.steps);

  lerobot::read_features(loading, config, {model.horizon, kMaxDim, kMaxDim});
  processing.horizon = std::min(processing.action_steps, config.integer_or("chunk_size", kMaxHorizon, 1, kMaxHorizon));
  read_lerobot_pipelines(loading, config, setup);
  processing.action_steps = processing.horizon;
  model.cameras = std::ranges::count_if(processing.cameras,
                                        [](const Camera& camera) { return camera.use != Camera::Use::ignored; });
  n1_7::read_backbone(loading, setup);

  read_head_shapes(*weights, model);
  if (processing.state_dim > model.padded_state_dim || processing.action_dim > model.padded_action_dim) {
    config.refuse(fmt::format("has a state of {} values and actions of {}, but the weights take at most {} and {}",
                              processing.state_dim, processing.action_dim, model.padded_state_dim,
                              model.padded_action_dim));
  }
  n1_7::finish(loading, setup, *weights);
}

}  // namespace sinew::groot
