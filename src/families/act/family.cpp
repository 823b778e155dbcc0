// Loads ACT from the folders that LeRobot saves.
#include "families/act/family.h"

#include "base/text.h"
#include "checkpoints/lerobot/buffers.h"
#include "checkpoints/lerobot/pipelines.h"
#include "checkpoints/lerobot/weights.h"
#include "families/act/act.h"
#include "families/act/input_builder.h"

namespace sinew::act {
namespace {

/// An image may have as many pixels as this size, or as the checkpoint's largest camera.
constexpr Size kLargestImage{1920, 1080};

/// These options are read here, repeated by the tensors' shapes, or not used at inference.
constexpr std::string_view kKnownOptions =
    "chunk_size vision_backbone replace_final_stride_with_dilation pre_norm dim_model n_heads dim_feedforward "
    "feedforward_activation n_encoder_layers n_decoder_layers use_vae latent_dim n_vae_encoder_layers "
    "temporal_ensemble_coeff dropout kl_weight use_relative_actions relative_exclude_joints action_feature_names "
    "compile_*";

models::act::Config read_model(const Json& config) {
  if (!config.string_or("vision_backbone", "resnet18").starts_with("resnet")) {
    config["vision_backbone"].refuse("must be a ResNet");
  }
  const std::string activation = config.string_or("feedforward_activation", "relu");
  if (!is_one_of(activation, {"relu", "gelu"})) config["feedforward_activation"].refuse(R"(must be "relu" or "gelu")");
  // LeRobot declares this flag as an integer, so it may be stored as 0 or 1.
  const auto dilation = config.find("replace_final_stride_with_dilation");
  return {.horizon = config.integer_or("chunk_size", 100, 1, kMaxHorizon),
          .heads = config.integer_or("n_heads", 8, 1, kMaxDim),
          .dilates = dilation && (dilation->is_boolean() ? dilation->boolean() : dilation->integer(0, 1) == 1),
          .norms_first = config.boolean_or("pre_norm", false),
          .activation = activation == "relu" ? graph::relu : graph::gelu_erf};
}

void read_ensembling(const Json& config, Processing& processing) {
  const auto coefficient = config.find("temporal_ensemble_coeff");
  if (!coefficient) return;
  // Beyond this exponent, a weight overflows LeRobot's float32.
  constexpr double kLargestExponent = 88;
  if (-coefficient->number() * static_cast<double>(processing.horizon) > kLargestExponent) {
    coefficient->refuse("is so far below 0 that its weights overflow");
  }
  processing.ensemble_coefficient = coefficient->number();
  processing.action_steps = 1;
}

void fit_to_robot(const Processing& processing, models::act::Config& model) {
  for (const lerobot::StateFeature& feature : lerobot::state_features(processing)) {
    (feature.name == lerobot::kState ? model.robot_state_dim : model.environment_state_dim) = feature.size;
  }
  model.action_dim = processing.action_dim;
  model.cameras = std::ssize(processing.cameras);
  const auto allow = [&](Size size) {
    const Size grid = token_grid(size, model);
    model.max_image_tokens = std::max(model.max_image_tokens, grid.width * grid.height);
  };
  allow(kLargestImage);
  for (const Camera& camera : processing.cameras) allow(camera.size.value_or(Size()));
}

void load(const Loading& loading, const Layout& layout) {
  const Json& config = layout.required_config();
  lerobot::LazyWeights weights(loading, config, lerobot::reader_without("model."));
  const bool has_buffers = lerobot::has_buffers(loading, config);
  loading.checkpoint.layout = lerobot::layout_name(has_buffers, weights.is_adapter());
  load_with(loading, config, has_buffers, [&]() -> models::Weights& { return *weights; });
}

}  // namespace

models::act::Config load_with(const Loading& loading, const Json& config, bool has_buffers,
                              const std::function<models::Weights&()>& weights) {
  Checkpoint& checkpoint = loading.checkpoint;
  Processing& processing = checkpoint.processing;
  lerobot::check_options(loading, config, kKnownOptions, "");
  models::act::Config model = read_model(config);
  lerobot::read_features(loading, config, {model.horizon, kMaxDim, kMaxDim, /*takes_any_inputs=*/true});
  for (Camera& camera : processing.cameras) camera.use = Camera::Use::required;
  processing.horizon = model.horizon;
  read_ensembling(config, processing);
  lerobot::note_defaults(
      loading, config,
      std::to_array<std::string_view>({"chunk_size", "n_heads", "pre_norm", "feedforward_activation"}));

  if (has_buffers) {
    lerobot::read_buffers(loading, config, Formulas::lerobot_0_3, weights());
  } else {
    lerobot::read_pipelines(loading, config, {Formulas::lerobot, 0}, std::nullopt);
    lerobot::ignore_buffers(weights());
  }

  fit_to_robot(processing, model);
  loading.adopt(models::act::build(model, weights()), weights());
  checkpoint.input_builder = make_input_builder(model, checkpoint.model, processing);
  processing.variant = has_buffers ? "lerobot-0.3" : "lerobot-0.5";
  processing.prompt_format = "";
  processing.image_format = "not resized, so send each at the size that was used in training";
  for (const Camera& camera : processing.cameras) {
    if (camera.size) {
      processing.image_format += fmt::format("{} {}x{}", &camera == processing.cameras.data() ? ":" : ",",
                                             camera.size->width, camera.size->height);
    }
  }
  return model;
}

Family family() {
  return {.models = {"ACT"},
          .types = {{Framework::lerobot, "act"}},
          .unused_options = {"tokenizer", "backbone", "embodiment", "robot", "preprocessing", "steps"},
          .load = load,
          .open_for_training = open_for_training,
          .backbone_types = {"resnet18", "resnet34", "resnet50", "resnet101", "resnet152"},
          .self_tests = {{.model = "act", .folder = "examples/self-test/act", .tolerance = 2e-4}}};
}

}  // namespace sinew::act
