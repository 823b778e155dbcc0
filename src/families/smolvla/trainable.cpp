// Fine-tuning SmolVLA, with LeRobot's loss, frozen parts and checkpoint format.
#include <nlohmann/json.hpp>
#include <set>

#include "checkpoints/deferred.h"
#include "checkpoints/lerobot/buffers.h"
#include "checkpoints/lerobot/weights.h"
#include "families/flow_training.h"
#include "families/smolvla/smolvla.h"

namespace sinew::smolvla {
namespace {

using Document = nlohmann::ordered_json;

constexpr std::string_view kVlm = "vlm_with_expert.vlm.";
constexpr std::string_view kTransformers = "vlm_with_expert.";

/// These are LeRobot's defaults.
constexpr const char* kDefaults = R"({
  "chunk_size": 50, "max_state_dim": 32, "max_action_dim": 32, "tokenizer_max_length": 48,
  "freeze_vision_encoder": true, "train_expert_only": true, "train_state_proj": true,
  "optimizer_lr": 1e-4, "optimizer_weight_decay": 1e-10, "optimizer_grad_clip_norm": 10, "scheduler_decay_lr": 2.5e-6,
  "vlm_model_name": "HuggingFaceTB/SmolVLM2-500M-Video-Instruct", "num_vlm_layers": 16,
  "self_attn_every_n_layers": 2, "expert_width_multiplier": 0.75, "input_features": {}})";

constexpr std::string_view kInheritedSettings =
    "resize_imgs_with_padding tokenizer_max_length num_steps train_state_proj vlm_model_name load_vlm_weights "
    "add_image_special_tokens attention_mode num_expert_layers num_vlm_layers self_attn_every_n_layers "
    "expert_width_multiplier min_period max_period optimizer_lr optimizer_betas optimizer_eps optimizer_weight_decay "
    "optimizer_grad_clip_norm scheduler_warmup_steps scheduler_decay_steps scheduler_decay_lr";

/// Returns the base's config with the defaults filled in. For a bare backbone, it describes a new policy.
Json complete_config(const Loading& loading, const Json& given, bool is_bare, std::optional<Index> image_size) {
  Document config = Document::parse(kDefaults);
  if (is_bare) {
    const Index side = given["vision_config"].integer_or("image_size", 512, 1, kMaxDim * kMaxDim);
    const Index depth = given["text_config"].integer_or("num_hidden_layers", 32, 1, models::kMaxLayers);
    config.update({{"vlm_model_name", loading.files.name()},
                   {"load_vlm_weights", true},
                   {"num_vlm_layers", std::min(depth, config["num_vlm_layers"].get<Index>())},
                   {"resize_imgs_with_padding", {side, side}}});
  } else {
    config.update(Document::parse(given.dump()));
  }
  if (image_size) config["resize_imgs_with_padding"] = {*image_size, *image_size};
  return Json::parse(config.dump(), given.file());
}

class SmolVlaTrainable final : public FlowTrainable {
 public:
  SmolVlaTrainable(const Loading& loading, const Json& given, const BaseOverrides& overrides)
      : config_(complete_config(loading, given, !given.has("type"), overrides.image_size)) {
    if (config_.boolean_or("adapt_to_pi_aloha", false)) {
      loading.warn("converts ALOHA's joints, but the result will take the dataset's as they are");
    }
    base.folder = loading.files.folder();
    base.lerobot = lerobot::read_base_settings(loading.files, config_);
    base.optimizer.read(config_);
    base.horizon = overrides.horizon.value_or(config_["chunk_size"].integer(1, kMaxHorizon));
    base.max_state_dim = config_["max_state_dim"].integer(1, kMaxDim);
    base.max_action_dim = config_["max_action_dim"].integer(1, kMaxDim);
    base.normalization = "MEAN_STD";
    base.token_embeddings = kTable;
    base.default_mode = config_["freeze_vision_encoder"].boolean() ? "frozen-vision" : "full";
    if (config_["train_expert_only"].boolean()) base.default_mode = "expert";
    base.takes_relative_actions = false;
    base.masks_loss = base.takes_image_size = true;
    read_backbone_files(loading);
    if (given.has("type")) {
      base.weights = std::move(*lerobot::LazyWeights(loading, given, lerobot::reader_without("model.")));
      lerobot::ignore_buffers(base.weights);
    } else {
      add_expert_to_backbone(loading, given, config_, base);
    }
    choose_types(overrides.dtype);
  }

  void widen(Index state_dim, Index action_dim) override {
    base.max_state_dim = std::max(base.max_state_dim, state_dim);
    base.max_action_dim = std::max(base.max_action_dim, action_dim);
    resize_projections(base.max_state_dim, base.max_action_dim);
  }

  lerobot::Files policy_files(const TrainingData& data) const override {
    const lerobot::Normalization& n = data.normalization;
    Document config = lerobot::start_config("smolvla", data);
    config.update(
        {{"tags", Document::array({kTrainedTag})},
         {"chunk_size", base.horizon},
         {"n_action_steps", base.lerobot.executed_steps(base.horizon)},
         {"max_state_dim", base.max_state_dim},
         {"max_action_dim", base.max_action_dim},
         {"freeze_vision_encoder", data.mode != "full"},
         {"train_expert_only", data.mode == "expert" || data.mode == "lora"},
         {"pad_language_to", "max_length"},
         {"normalization_mapping", {{"VISUAL", "IDENTITY"}, {"STATE", n.state_mode}, {"ACTION", n.action_mode}}}});
    base.lerobot.pass_on(kInheritedSettings, config);
    // Resizing to a camera's own size changes nothing, and lets the policy take any other size too.
    if (config.contains("resize_imgs_with_padding") && config["resize_imgs_with_padding"].is_null()) {
      const Dims& shape = data.cameras[0].second;
      if (shape.size() != 3 || shape[1] != shape[2]) {
        fail_in(base.folder, "does not resize, so it needs square cameras");
      }
      config["resize_imgs_with_padding"] = {shape[1], shape[2]};
    }
    // A preprocessor that names "tokenizer" had its own copy, in a folder that the result does not have.
    const std::string named = base.lerobot.tokenizer_name.value_or("tokenizer");
    lerobot::Files files = lerobot::policy_files(
        config, data,
        lerobot::PromptSteps{"smolvla_new_line_processor", config_["tokenizer_max_length"].integer(1, kMaxTokens),
                             named == "tokenizer" ? config_["vlm_model_name"].string() : named, base.tokenizer_file});
    files.insert(backbone_files_.begin(), backbone_files_.end());
    return files;
  }

  void load_policy(const Loading& loading) override {
    model_ = load_with(loading, Json::read(loading.files.folder() / "config.json"), /*has_buffers=*/false,
                       [&]() -> models::Weights& { return base.weights; });
    model_.flow.masks_loss = true;
  }

  bool is_trained(const std::string& weight, std::string_view mode) const override {
    if (weight.starts_with("state_proj.")) return config_["train_state_proj"].boolean();
    if (mode == "expert" || mode == "lora") return !weight.starts_with(mode == "lora" ? kTransformers : kVlm);
    if (mode == "frozen-vision" && weight.starts_with(models::smolvla::kVision)) return false;
    // LeRobot never trains the language model's last layer, or its last two if the expert has fewer layers.
    const std::string layers = fmt::format("{}.layers", models::smolvla::kLanguage);
    const Index depth = base.weights.count_layers(layers);
    const bool is_shallow = base.weights.count_layers(fmt::format("{}.layers", models::smolvla::kExpert)) != depth;
    const auto is_in = [&](Index layer) { return weight.starts_with(fmt::format("{}.{}.", layers, layer)); };
    return !is_in(depth - 1) && !(is_shallow && is_in(depth - 2));
  }

  bool takes_lora(const std::string& layer) const override {
    return layer.starts_with(models::smolvla::kExpert) && (layer.ends_with("q_proj") || layer.ends_with("v_proj"));
  }

  TensorMap stored_weights(const TensorMap& weights) const override {
    TensorMap stored;
    for (const auto& [name, tensor] : weights) {
      if (name.find("normalize_") != std::string::npos) continue;
      stored["model." + name] = in_bfloat16_.contains(name) ? as_bf16(tensor) : tensor;
    }
    return stored;
  }

 private:
  graph::Graph build_loss(Index image_tokens, Index action_dim) override {
    return models::smolvla::build_loss(model_, base.weights, image_tokens, action_dim);
  }

  /// The result includes the files that its base takes from the backbone's folder, so that it loads by itself.
  void read_backbone_files(const Loading& loading) {
    BackboneFiles backbone = find_backbone(loading, config_);
    Setup unused;
    load_tokenizer(loading, backbone, base.lerobot.tokenizer_name, unused);
    base.tokenizer_file = loading.checkpoint.tokenizer_file;
    const Path settings = base.tokenizer_file.parent_path() / "tokenizer_config.json";
    if (is_file(settings)) backbone_files_["tokenizer_config.json"] = MappedFile(settings).bytes();
    if (const auto file = backbone.find("config.json")) {
      backbone_files_["backbone/config.json"] = MappedFile(*file).bytes();
    }
  }

  /// By default, each weight is saved in bfloat16 if the base has it so.
  void choose_types(const std::string& dtype) {
    for (const auto& [name, entry] : base.weights.entries()) {
      const bool is_narrow = dtype.empty() ? entry.tensor.dtype() == DType::bf16 : dtype == "bfloat16";
      if (is_narrow && name.starts_with(kTransformers)) in_bfloat16_.insert(name);
    }
    base.dtype = in_bfloat16_.empty() ? "float32" : "bfloat16";
  }

  Json config_;
  models::smolvla::Config model_;
  lerobot::Files backbone_files_;
  std::set<std::string> in_bfloat16_;
};

}  // namespace

std::unique_ptr<Trainable> open_for_training(const Loading& loading, const Layout& layout,
                                             const BaseOverrides& overrides) {
  return std::make_unique<SmolVlaTrainable>(loading, layout.required_config(), overrides);
}

}  // namespace sinew::smolvla
