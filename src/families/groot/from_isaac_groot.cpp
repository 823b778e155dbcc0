// Loads GR00T N1.6 and N1.7 from the folders that Isaac-GR00T saves.
#include "checkpoints/isaac_groot/processor.h"
#include "checkpoints/weight_files.h"
#include "families/groot/n1_7.h"

namespace sinew::groot {
namespace {

constexpr const char* kEagle = "nvidia/Eagle-Block2A-2B-v2";

/// These options are read here, implied by the tensors' shapes, or not used at inference. config.json repeats some
/// preprocessing options, but only those in processor_config.json take effect.
constexpr std::string_view kModelOptions =
    "_* architectures torch_dtype dtype transformers_version model_type model_name model_dtype model_revision "
    "action_horizon add_pos_embed use_vlln select_layer use_alternate_vl_dit attend_text_every_n_blocks "
    "diffusion_model_cfg num_inference_timesteps num_timestep_buckets max_state_dim max_action_dim max_seq_len "
    "max_num_embodiments backbone_embedding_dim backbone_model_type backbone_trainable_params_fp32 hidden_size "
    "input_embedding_dim attn_dropout attn_implementation tune_* noise_beta_alpha noise_beta_beta noise_s "
    "state_dropout_prob state_additive_noise_scale load_bf16 use_flash_attention reproject_vision use_cache "
    "eagle_collator gemma_collator collator_overwrite_image_inputs image_crop_size image_target_size "
    "shortest_image_edge crop_fraction random_rotation_angle color_jitter_params extra_augmentation_config "
    "letter_box_transform use_albumentations_transforms formalize_language apply_sincos_state_encoding "
    "use_relative_action";
constexpr std::string_view kDitOptions =
    "num_layers num_attention_heads attention_head_dim output_dim norm_type positional_embeddings "
    "interleave_self_attention dropout final_dropout";
constexpr std::string_view kProcessorOptions =
    "modality_configs model_name model_type max_state_dim max_action_dim max_action_horizon use_percentiles "
    "clip_outliers apply_sincos_state_encoding use_relative_action formalize_language use_albumentations "
    "shortest_image_edge crop_fraction image_crop_size image_target_size letter_box_transform random_rotation_angle "
    "color_jitter_params extra_augmentation_config";
constexpr std::string_view kN17ModelOptions =
    " vl_self_attention_cfg use_vl_self_attention state_history_length use_percentiles use_mean_std exclude_state "
    "use_albumentations rtc_ramp_rate state_gaussian_noise_std";
constexpr std::string_view kN17ProcessorOptions =
    " exclude_state use_mean_std state_dropout_prob state_gaussian_noise_std";

/// Isaac-GR00T falls back on these where embodiment_id.json is silent.
constexpr const char* kBuiltInIds = R"({"oxe_google": 0, "oxe_widowx": 1, "libero_panda": 2, "unitree_g1": 8,
  "new_embodiment": 10, "robocasa_panda_omron": 13, "oxe_droid": 16, "gr1": 20, "behavior_r1_pro": 24})";
constexpr const char* kN17BuiltInIds = R"({"simpler_env_google": 0, "simpler_env_widowx": 1, "libero_sim": 2,
  "new_embodiment": 10, "robocasa_panda_omron": 10, "robocasa_gr1_tabletop": 10, "unitree_g1_sonic": 11,
  "oxe_droid_relative_eef_relative_joint": 24, "real_g1_relative_eef_relative_joints": 25,
  "unitree_g1_full_body_with_waist_height_nav_cmd": 25, "real_r1_pro_sharpa_relative_eef": 26,
  "real_r1_pro_sharpa_relative_eef_human": 26, "real_r1_pro_sharpa_relative_eef_maxinsights": 26,
  "real_r1_pro_sharpa_relative_eef_mecka": 26, "xdof_relative_eef_relative_joint": 27,
  "xdof_relative_eef_relative_joint_subtask": 27})";

void check_transformer(const Loading& loading, const Json& settings) {
  loading.check_options(settings, kDitOptions);
  if (!settings.has("positional_embeddings") || settings.find("positional_embeddings")) {
    settings.refuse("must set positional_embeddings to null");
  }
}

void read_dit(const Loading& loading, const Json& dit, models::groot::Config& model) {
  check_transformer(loading, dit);
  if (dit.string_or("norm_type", "ada_norm") != "ada_norm") dit["norm_type"].refuse("must be \"ada_norm\"");
  if (!dit["interleave_self_attention"].boolean()) dit["interleave_self_attention"].refuse("must be true");
  model.dit_layers = dit["num_layers"].integer(1, models::kMaxLayers);
  model.dit_heads = dit["num_attention_heads"].integer(1, kMaxDim);
  model.dit_head_dim = dit["attention_head_dim"].integer(1, kMaxDim);
}

/// The defaults are Isaac-GR00T's.
models::groot::Config read_model(const Loading& loading, const Json& config, Index horizon, Index padded_dim) {
  const bool alternates = config.boolean_or("use_alternate_vl_dit", true);
  models::groot::Config model{
      .max_text_tokens = kMaxTextTokens,
      .norms_context = config.boolean_or("use_vlln", true),
      .horizon = config.integer_or("action_horizon", horizon, 1, kMaxHorizon),
      .padded_state_dim = config.integer_or("max_state_dim", padded_dim, 1, kMaxDim),
      .padded_action_dim = config.integer_or("max_action_dim", padded_dim, 1, kMaxDim),
      .adds_positions = config.boolean_or("add_pos_embed", true),
      .text_every = alternates ? config.integer_or("attend_text_every_n_blocks", 2, 1, models::kMaxLayers) : 0,
      .steps = loading.options.steps != 0 ? loading.options.steps
                                          : config.integer_or("num_inference_timesteps", 4, 1, kMaxSteps),
      .time_buckets = config.integer_or("num_timestep_buckets", 1000, 1, 1'000'000)};
  read_dit(loading, config["diffusion_model_cfg"], model);
  return model;
}

/// Since July 2026, letterboxing is an option that is saved.
bool choose_letterbox(const Loading& loading, const Json& config, const Json& options) {
  if (const auto chosen = chosen_letterbox(loading.options)) return *chosen;
  for (const Json& settings : {options, config}) {
    if (const auto stored = settings.find("letter_box_transform")) return stored->boolean();
  }
  loading.guess(
      "images that are not square are padded, as Isaac-GR00T did from late February to June 2026; if older code "
      "trained it, as it did the base model, give --preprocessing groot-no-letterbox");
  return true;
}

ImagePipeline read_images(const Json& options, bool letterboxes, Index default_side) {
  if (!options.boolean_or("use_albumentations", false)) {
    options.refuse("has use_albumentations off, which is another image pipeline and which Sinew does not support");
  }
  return read_image_pipeline(options, letterboxes, default_side);
}

/// No tensor's shape reveals the number of heads, so another model's config would silently give wrong actions.
void check_backbone(const Backbone& backbone, models::Weights& weights) {
  const auto width_of = [&](std::string_view tower, const char* norm) {
    return weights.take(fmt::format("{}.{}.weight", tower, norm), {models::kAny}).count();
  };
  const Index vision = width_of(models::groot::kVision, "post_layernorm");
  const Index language = width_of(models::groot::kLanguage, "norm");
  if (vision == backbone.vision_width && language == backbone.width) return;
  fail(
      "{} has widths of {} and {} for vision and language, but the weights have {} and {}; give --backbone the folder "
      "with their config.json",
      backbone.config_file.empty() ? kEagle : backbone.config_file.string(), backbone.vision_width, backbone.width,
      vision, language);
}

/// Reads the embodiment and the prompt's preprocessing. Returns the processor's options.
Json read_processing(const Loading& loading, bool is_n1_7, models::groot::Config& model) {
  Processing& processing = loading.checkpoint.processing;
  const isaac_groot::Processor processor = read_processor(loading, is_n1_7);
  model.embodiment = isaac_groot::read_embodiment(
      loading, processor,
      {model.horizon, model.padded_state_dim, model.padded_action_dim, model.steps, built_in_ids(is_n1_7), is_n1_7});
  model.cameras = std::ssize(processing.cameras);
  if (processor.options.boolean_or("exclude_state", false)) {
    processing.before.push_back(
        {"replace the state by zeros", [](Frame& frame) { std::ranges::fill(frame.state, 0); }});
    processing.model_reads_state = false;
  }
  if (processor.options.boolean_or("formalize_language", true)) processing.before.push_back(formalize_prompt());
  return processor.options;
}

LossBuilder load_n1_6(const Loading& loading, const Json& config, const WeightSource& source) {
  Checkpoint& checkpoint = loading.checkpoint;
  if (config.string_or("model_name", kEagle) != kEagle) config["model_name"].refuse(fmt::format("must be {}", kEagle));
  loading.check_options(config, kModelOptions);
  models::groot::Config model = read_model(loading, config, 16, 29);
  const Json options = read_processing(loading, false, model);
  add_chat_transform(checkpoint.processing);
  const ImagePipeline images = read_images(options, choose_letterbox(loading, config, options), 512);
  model.max_image_tokens = images.max_tokens();
  describe_inputs(images, checkpoint.processing);

  const Backbone backbone = read_backbone(loading);
  model.vision_heads = backbone.vision_heads;
  model.language = backbone.language;
  model.language.layers =
      std::min(backbone.language.layers, config.integer_or("select_layer", 16, 1, models::kMaxLayers));

  models::Weights weights = source();
  if (checkpoint.tokenizer || !backbone.config_file.empty()) {
    check_backbone(backbone, weights);
  } else {
    model.vision_heads = 1;  // The checkpoint is only described, and this fits any width.
  }
  loading.adopt(models::groot::build_n1_6(model, weights), weights);
  checkpoint.input_builder = make_input_builder(images, checkpoint.model, backbone.image_token);
  return [model](const models::groot::LossConfig& loss, models::Weights& own) mutable {
    model.loss = loss;
    return models::groot::build_n1_6(model, own).graph;
  };
}

LossBuilder load_n1_7(const Loading& loading, const Json& config, const WeightSource& source) {
  n1_7::Setup setup = read_n1_7_config(loading, config);
  setup.rounds_frequencies = true;
  setup.additions.adds_after_last_layer = true;
  const Json options = read_processing(loading, true, setup.model);
  const std::optional<bool> chosen = chosen_letterbox(loading.options);
  setup.images = read_images(options, chosen.value_or(options.boolean_or("letter_box_transform", false)), 256);
  if (!chosen && !setup.images.letterboxes) {
    loading.guess(
        "images that are not square are not padded, as its processor says; until June 2026 Isaac-GR00T padded them "
        "regardless, so give --preprocessing groot-letterbox if that code trained it, and otherwise "
        "groot-no-letterbox");
  }
  n1_7::read_backbone(loading, setup);
  models::Weights weights = source();
  n1_7::finish(loading, setup, weights);
  return [setup](const models::groot::LossConfig& loss, models::Weights& own) mutable {
    setup.model.loss = loss;
    return models::groot::n1_7::build(setup.model, setup.additions, own).graph;
  };
}

}  // namespace

n1_7::Setup read_n1_7_config(const Loading& loading, const Json& config) {
  loading.check_options(config, fmt::format("{}{}", kModelOptions, kN17ModelOptions));
  if (config.integer_or("state_history_length", 1, 1, kMaxHorizon) != 1) {
    config["state_history_length"].refuse("must be 1: Sinew does not support a history of states");
  }
  n1_7::Setup setup{.model = read_model(loading, config, n1_7::kHorizon, n1_7::kPaddedDim),
                    .backbone = config.string_or("model_name", n1_7::kCosmos)};
  if (const auto context = config.find("vl_self_attention_cfg"); context && context->number_or("num_layers", 0) > 0) {
    check_transformer(loading, *context);
    setup.additions.context_heads = context->integer_or("num_attention_heads", 8, 1, kMaxDim);
  }
  return setup;
}

LossBuilder load_around_weights(const Loading& loading, const Json& config, const WeightSource& weights) {
  loading.checkpoint.layout = "Isaac-GR00T";
  return (is_n1_7(config) ? load_n1_7 : load_n1_6)(loading, config, weights);
}

void load_from_isaac_groot(const Loading& loading, const Json& config) {
  load_around_weights(loading, config, [&] { return read_weight_files(loading.files, std::identity()); });
  loading.assume("RoPE frequencies are rounded to bfloat16, as Isaac-GR00T's cast of the model rounds them");
}

isaac_groot::Processor read_processor(const Loading& loading, bool is_n1_7) {
  return isaac_groot::read_processor(loading,
                                     fmt::format("{}{}", kProcessorOptions, is_n1_7 ? kN17ProcessorOptions : ""));
}

std::string_view built_in_ids(bool is_n1_7) { return is_n1_7 ? kN17BuiltInIds : kBuiltInIds; }

}  // namespace sinew::groot
