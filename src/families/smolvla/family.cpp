// Loads SmolVLA from the folders that LeRobot saves.
#include "families/smolvla/family.h"

#include "base/text.h"
#include "checkpoints/lerobot/buffers.h"
#include "checkpoints/lerobot/pipelines.h"
#include "checkpoints/lerobot/weights.h"
#include "families/smolvla/smolvla.h"
#include "processing/aloha.h"

namespace sinew::smolvla {
namespace {

constexpr Index kMaxImageSize = 2048;

/// These options are read here, repeated by the pipelines or the tensors' shapes, or do not change the actions.
constexpr std::string_view kKnownOptions =
    "chunk_size max_state_dim max_action_dim resize_imgs_with_padding empty_cameras adapt_to_pi_aloha num_steps "
    "tokenizer_max_length use_cache freeze_vision_encoder train_expert_only train_state_proj vlm_model_name "
    "load_vlm_weights add_image_special_tokens attention_mode prefix_length pad_language_to num_expert_layers "
    "num_vlm_layers self_attn_every_n_layers expert_width_multiplier min_period max_period rtc_config compile_* "
    "use_relative_actions relative_exclude_joints action_feature_names gradient_checkpointing";

void read_image_size(const Json& config, const Processing& processing, Setup& setup) {
  constexpr const char* kKey = "resize_imgs_with_padding";
  if (const auto size = config.find(kKey)) {
    const std::vector<Json> sides = size->items();
    if (sides.size() != 2 || sides[0].number() != sides[1].number()) size->refuse("must be two equal numbers");
    setup.config.image_size = sides[0].integer(1, kMaxImageSize);
  } else if (config.has(kKey)) {
    const Size own = processing.cameras[0].size.value_or(Size());
    if (own.width != own.height || own.width == 0 || own.width > kMaxImageSize) {
      config.refuse(
          fmt::format("has no {}, so its cameras must be square, with a side of at most {}", kKey, kMaxImageSize));
    }
    setup.config.image_size = own.width;
    setup.resizes = false;
  }
}

Setup read_setup(const Loading& loading, const Json& config) {
  lerobot::check_options(loading, config, kKnownOptions, "use_delta_joint_actions_aloha");
  Setup setup{.empty_cameras = config.integer_or("empty_cameras", 0, 0, kMaxCameras)};
  models::smolvla::Config& model = setup.config;
  model.horizon = config.integer_or("chunk_size", model.horizon, 1, kMaxHorizon);
  model.padded_state_dim = config.integer_or("max_state_dim", model.padded_state_dim, 1, kMaxDim);
  model.padded_action_dim = config.integer_or("max_action_dim", model.padded_action_dim, 1, kMaxDim);
  model.marks_images = config.boolean_or("add_image_special_tokens", false);
  const Index every = config.integer_or("self_attn_every_n_layers", 2, -models::kMaxLayers, models::kMaxLayers);
  const bool has_cross_attention = config.string_or("attention_mode", "cross_attn").find("cross") != std::string::npos;
  model.self_attention_every = has_cross_attention ? std::max<Index>(every, 0) : 1;
  lerobot::read_periods(config, model.flow.min_period, model.flow.max_period);

  lerobot::read_features(loading, config, {model.horizon, model.padded_state_dim, model.padded_action_dim});
  lerobot::read_chunking(loading, config, 0);
  model.flow.steps = loading.choose_steps(config.integer_or("num_steps", model.flow.steps, 1, kMaxSteps));
  model.cameras = std::ssize(loading.checkpoint.processing.cameras);
  read_image_size(config, loading.checkpoint.processing, setup);
  lerobot::note_defaults(loading, config,
                         std::to_array<std::string_view>({"chunk_size", "num_steps", "attention_mode",
                                                          "self_attn_every_n_layers", "min_period", "max_period"}));
  return setup;
}

bool adapts_to_aloha(const Json& config, const Processing& processing) {
  if (!config.boolean_or("adapt_to_pi_aloha", false)) return false;
  if (processing.state_dim < aloha::kJoints || processing.action_dim < aloha::kJoints) {
    config["adapt_to_pi_aloha"].refuse(fmt::format("needs a state and actions of {} values", aloha::kJoints));
  }
  return true;
}

/// Returns the name of the tokenizer.
std::optional<std::string> process_by_pipelines(const Loading& loading, const Json& config, Setup& setup) {
  Processing& processing = loading.checkpoint.processing;
  std::optional<std::string> name;
  const auto tokenizer = [&](const lerobot::TokenizerSettings& settings) {
    name = settings.name;
    setup.truncates_prompt = settings.truncates;
    setup.max_prompt_tokens = settings.truncates ? settings.max_tokens : kMaxTokens / 4;
  };
  const auto newline = [&](const Json& /*step*/, const Json& /*options*/) {
    processing.before.push_back(transforms::end_prompt_with_newline());
    processing.prompt_format = "{prompt}\n";
  };
  const auto newline_step = [&](std::string_view class_name) {
    return lerobot::StepKind{.name = "smolvla_new_line_processor",
                             .class_name = class_name,
                             .read = newline,
                             .precedes = lerobot::kTokenizerStep};
  };
  lerobot::read_pipelines(loading, config,
                          {Formulas::lerobot,
                           setup.config.padded_state_dim,
                           {lerobot::tokenizer_step(tokenizer), newline_step("SmolVLANewLineProcessor"),
                            newline_step("NewLineTaskProcessorStep")}},
                          std::nullopt);
  // The policy adapts the values that it gets, and since LeRobot 0.4 those are already normalised.
  if (adapts_to_aloha(config, processing)) {
    processing.before.push_back(aloha::adapt_state(aloha::Grippers::old));
    processing.after.insert(processing.after.begin(), aloha::adapt_actions(aloha::Grippers::old));
  }
  return name;
}

void process_by_buffers(const Loading& loading, const Json& config, Setup& setup, models::Weights& weights) {
  Processing& processing = loading.checkpoint.processing;
  const bool is_aloha = adapts_to_aloha(config, processing);
  if (is_aloha) processing.before.push_back(aloha::adapt_state(aloha::Grippers::old));
  lerobot::read_buffers(loading, config, Formulas::lerobot_0_3, weights);
  processing.before.push_back(transforms::end_prompt_with_newline());
  processing.prompt_format = "{prompt}\n";
  if (is_aloha) processing.after.push_back(aloha::adapt_actions(aloha::Grippers::old));
  // In LeRobot 0.3, tokenizer_max_length pads a prompt but never truncates it.
  setup.max_prompt_tokens = kMaxTokens / 4;
  setup.truncates_prompt = false;
}

void choose_variant(const Loading& loading, const Json& config, bool has_buffers, models::Weights& weights,
                    Setup& setup) {
  std::string& variant = loading.checkpoint.processing.variant = loading.options.preprocessing;
  const std::string kernel = fmt::format("{}.embeddings.patch_embedding.weight", models::smolvla::kVision);
  const bool sees_in_float32 = weights.contains(kernel) && weights.entries().at(kernel).tensor.dtype() == DType::f32;
  if (variant.empty()) {
    variant = has_buffers ? "lerobot-0.3" : "lerobot-0.5";
    // Releases after 0.5 save the first key.
    const bool is_recent = config.has("pretrained_revision") || is_one_of(kTrainedTag, config.strings_or_none("tags"));
    if (!has_buffers && sees_in_float32 && !is_recent) {
      loading.guess(
          "its vision tower is in float32, in which LeRobot 0.4 shifted each patch's position by one; it is taken to "
          "be "
          "from another release, so give --preprocessing lerobot-0.4 if 0.4 trained it");
    }
  } else if (!is_one_of(variant, {"lerobot-0.3", "lerobot-0.4", "lerobot-0.5"})) {
    fail("SmolVLA has no preprocessing {:?}; it has lerobot-0.3, lerobot-0.4 and lerobot-0.5", variant);
  }
  setup.config.flow.sums_time = variant == "lerobot-0.3";
  setup.shifts_positions = variant == "lerobot-0.4" && sees_in_float32;
}

void load(const Loading& loading, const Layout& layout) {
  const Json& config = layout.required_config();
  lerobot::LazyWeights weights(loading, config, lerobot::reader_without("model."));
  const bool has_buffers = lerobot::has_buffers(loading, config);
  loading.checkpoint.layout = lerobot::layout_name(has_buffers, weights.is_adapter());
  load_with(loading, config, has_buffers, [&]() -> models::Weights& { return *weights; });
}

}  // namespace

models::smolvla::Config load_with(const Loading& loading, const Json& config, bool has_buffers,
                                  const std::function<models::Weights&()>& weights) {
  Checkpoint& checkpoint = loading.checkpoint;
  Processing& processing = checkpoint.processing;
  Setup setup = read_setup(loading, config);
  BackboneFiles backbone = find_backbone(loading, config);
  load_tokenizer(loading, backbone, has_buffers ? std::nullopt : process_by_pipelines(loading, config, setup), setup);
  if (has_buffers) process_by_buffers(loading, config, setup, weights());
  lerobot::ignore_buffers(weights());
  weights().tie(kTable, kTextHead);
  choose_variant(loading, config, has_buffers, weights(), setup);
  read_backbone(loading, backbone, weights(), setup);

  models::smolvla::Config& model = setup.config;
  model.max_tokens = setup.max_prompt_tokens + (model.marks_images ? kMarksAnImage * model.cameras : 0);
  loading.adopt(models::smolvla::build(model, weights()), weights());
  checkpoint.input_builder = make_input_builder(setup, checkpoint.model);
  processing.horizon = model.horizon;
  processing.max_tokens = setup.max_prompt_tokens;
  processing.image_format =
      setup.resizes
          ? fmt::format(
                "any size, resized without antialiasing to fit {0}x{0}, and padded at the top and left with black",
                model.image_size)
          : fmt::format("exactly {0}x{0} pixels", model.image_size);
  loading.assume(fmt::format("the RoPE base is {}, as in LeRobot, whatever the backbone's config says",
                             models::smolvla::kRopeBase));
  return model;
}

Family family() {
  return {.models = {"SmolVLA"},
          .types = {{Framework::lerobot, "smolvla"}},
          .unused_options = {"embodiment", "robot"},
          .load = load,
          .open_for_training = open_for_training,
          .backbone_types = {"smolvlm"},
          .self_tests = {{.model = "smolvla",
                          .folder = "examples/self-test/smolvla",
                          .backbone = "examples/self-test/smolvla/backbone",
                          .tolerance = 2e-4}}};
}

}  // namespace sinew::smolvla
