// Training ACT, with LeRobot's loss and checkpoint format.
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "checkpoints/deferred.h"
#include "checkpoints/lerobot/weights.h"
#include "families/act/act.h"

namespace sinew::act {
namespace {

using Document = nlohmann::ordered_json;

constexpr const char* kVariationalPositions = "vae_encoder_pos_enc";

/// These are LeRobot's defaults.
constexpr const char* kDefaults = R"({
  "chunk_size": 100, "vision_backbone": "resnet18", "dim_model": 512, "n_heads": 8, "dim_feedforward": 3200,
  "n_encoder_layers": 4, "n_decoder_layers": 1, "use_vae": true, "latent_dim": 32, "n_vae_encoder_layers": 4,
  "pre_norm": false, "feedforward_activation": "relu", "dropout": 0.1, "kl_weight": 10.0, "optimizer_lr": 1e-5,
  "optimizer_weight_decay": 1e-4, "optimizer_lr_backbone": 1e-5, "input_features": {}})";

constexpr std::string_view kInheritedSettings =
    "vision_backbone replace_final_stride_with_dilation pre_norm dim_model n_heads dim_feedforward "
    "feedforward_activation n_encoder_layers n_decoder_layers use_vae latent_dim n_vae_encoder_layers "
    "temporal_ensemble_coeff dropout kl_weight optimizer_lr optimizer_weight_decay optimizer_lr_backbone";

/// Returns the base's config with the defaults filled in. For a bare ResNet, it describes a new policy.
Json complete_config(const Json& given, bool is_bare) {
  Document config = Document::parse(kDefaults);
  config.update(is_bare ? Document{{"vision_backbone", given.string_or("architecture", "resnet18")}}
                        : Document::parse(given.dump()));
  return Json::parse(config.dump(), given.file());
}

double not_negative(const Json& setting) {
  if (setting.number() < 0) setting.refuse("must not be negative");
  return setting.number();
}

/// Each pair of columns holds a sine and a cosine.
Tensor sinusoidal_positions(Index rows, Index width) {
  std::vector<float> table;
  for (Index row = 0; row < rows; ++row) {
    for (Index i = 0; i < width; ++i) {
      const double angle =
          static_cast<double>(row) / std::pow(10'000, static_cast<double>(i - i % 2) / static_cast<double>(width));
      table.push_back(static_cast<float>(i % 2 == 0 ? std::sin(angle) : std::cos(angle)));
    }
  }
  return {{1, rows, width}, table};
}

class ActTrainable final : public Trainable {
 public:
  ActTrainable(const Loading& loading, const Json& given, const BaseOverrides& overrides)
      : reporter_(loading.reporter), is_bare_(!given.has("type")), config_(complete_config(given, is_bare_)) {
    base.folder = loading.files.folder();
    base.lerobot = lerobot::read_base_settings(loading.files, config_);
    base.optimizer = {.warmup_steps = 0, .betas = {0.9, 0.999}, .clip = 10};
    base.optimizer.read(config_);
    base.optimizer.final_rate = base.optimizer.peak_rate;
    base.horizon = overrides.horizon.value_or(config_["chunk_size"].integer(1, kMaxHorizon));
    base.max_state_dim = base.max_action_dim = kMaxDim;
    base.dtype = overrides.dtype.empty() ? "float32" : overrides.dtype;
    base.normalization = "MEAN_STD";
    base.has_expert = base.takes_relative_actions = false;
    base.takes_any_robot = base.masks_loss = true;
    const auto modes = config_.find("normalization_mapping");
    base.normalizes_images = !modes || modes->string_or("VISUAL", "IDENTITY") != "IDENTITY";
    if (not_negative(config_["dropout"]) >= 1) config_["dropout"].refuse("must be less than 1");
    is_bare_ ? add_transformers_to_resnet(loading, config_, base) : read_weights(loading, given);
  }

  void widen(Index state_dim, Index action_dim) override {
    const std::vector<std::string> renewed = fit_layers_to_robot(config_, state_dim, action_dim, base);
    if (is_bare_ || renewed.empty()) return;
    reporter_.warn(fmt::format("{}: has another size of state, action or chunk, so these layers start at random: {}",
                               base.folder.string(), fmt::join(renewed, ", ")));
  }

  lerobot::Files policy_files(const TrainingData& data) const override {
    const lerobot::Normalization& n = data.normalization;
    Document config = lerobot::start_config("act", data);
    const char* image_mode = base.normalizes_images ? "MEAN_STD" : "IDENTITY";
    config.update(
        {{"chunk_size", base.horizon},
         {"n_action_steps", base.lerobot.executed_steps(base.horizon)},
         // LeRobot would otherwise download ImageNet's weights, only to overwrite them.
         {"pretrained_backbone_weights", nullptr},
         {"normalization_mapping", {{"VISUAL", image_mode}, {"STATE", n.state_mode}, {"ACTION", n.action_mode}}}});
    base.lerobot.pass_on(kInheritedSettings, config);
    return lerobot::policy_files(config, data, std::nullopt);
  }

  void load_policy(const Loading& loading) override {
    // The policy folds the batch norms into its kernels, which the loss must not.
    models::Weights folded = base.weights;
    model_ = load_with(loading, Json::read(loading.files.folder() / "config.json"), /*has_buffers=*/false,
                       [&]() -> models::Weights& { return folded; });
    model_.dropout = config_["dropout"].number();
    const Index width = loading.checkpoint.model.transformers.back().width;
    if (positions_.dims() != Dims{1, base.horizon + 2, width}) {
      positions_ = sinusoidal_positions(base.horizon + 2, width);
    }
  }

  GraphPair loss_graphs(const PolicyDefinition& /*policy*/) override {
    const models::act::Variational variational{not_negative(config_["kl_weight"]), positions_[0]};
    return models::act::build_loss(model_, is_variational() ? std::optional(variational) : std::nullopt, base.weights);
  }

  void add_targets(const LossTarget& target, Feed& feed) const override {
    feed.tensors[kActionsInput] = padded_actions(target.actions, base.horizon, model_.action_dim);
    feed.tensors[models::act::kIsTrainingInput] = {{1}, {target.seed == 0 ? 0.0F : 1.0F}};
    feed.counts[1] = target.recorded;
  }

  bool is_trained(const std::string& weight, std::string_view mode) const override {
    return mode == "full" || !weight.starts_with("backbone.");
  }

  Tuning tuning_of(const std::string& weight) const override {
    const double rate = base.optimizer.peak_rate;
    if (!weight.starts_with("backbone.") || rate == 0) return {};
    return {.rate = not_negative(config_["optimizer_lr_backbone"]) / rate};
  }

  TensorMap stored_weights(const TensorMap& weights) const override {
    TensorMap stored;
    for (const auto& [name, tensor] : weights) {
      stored["model." + name] = base.dtype == "bfloat16" && tensor.dims().size() > 1 ? as_bf16(tensor) : tensor;
    }
    if (is_variational()) stored[fmt::format("model.{}", kVariationalPositions)] = positions_;
    return stored;
  }

 private:
  bool is_variational() const { return config_["use_vae"].boolean(); }

  /// Leaves out the statistics of LeRobot 0.3, and keeps the position table apart, since it is no parameter.
  void read_weights(const Loading& loading, const Json& given) {
    lerobot::LazyWeights stored(loading, given, lerobot::reader_without("model."));
    base.weights = models::Weights(base.folder / "model.safetensors");
    if (!(*stored).contains("backbone.conv1.weight")) {
      fail_in(base.folder, "has no ResNet, but Sinew trains ACT only with cameras; start from timm/resnet18.tv_in1k");
    }
    for (const auto& [name, entry] : (*stored).entries()) {
      if (name == kVariationalPositions) {
        positions_ = entry.tensor;
      } else if (name == "encoder_env_state_input_proj.weight") {
        loading.warn("reads observation.environment_state, but the result will read only the cameras and the state");
      } else if (name.find("normalize_") == std::string::npos && !name.starts_with("encoder_env_state")) {
        base.weights.add(name, entry);
      }
    }
    // The rows belong to the latent variable, the robot's state and the environment's state.
    constexpr const char* kTable = "encoder_1d_feature_pos_embed.weight";
    if (const Tensor table = base.weights.take(kTable, {models::kAny, models::kAny}); table.dims()[0] == 3) {
      std::vector<float> rows = table.floats();
      rows.resize(2 * table.dims()[1]);
      base.weights.replace(kTable, {{2, table.dims()[1]}, rows});
    }
  }

  Reporter reporter_;
  bool is_bare_;
  Json config_;
  models::act::Config model_;
  Tensor positions_;
};

}  // namespace

std::unique_ptr<Trainable> open_for_training(const Loading& loading, const Layout& layout,
                                             const BaseOverrides& overrides) {
  return std::make_unique<ActTrainable>(loading, layout.required_config(), overrides);
}

}  // namespace sinew::act
