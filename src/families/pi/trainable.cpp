// Fine-tuning π0 and π0.5, with LeRobot's loss, frozen parts and checkpoint format.
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "checkpoints/deferred.h"
#include "families/flow_training.h"
#include "families/pi/pi.h"

namespace sinew::pi {
namespace {

constexpr std::string_view kBackbones = "paligemma_with_expert.";
constexpr const char* kExpertHead = "paligemma_with_expert.gemma_expert.lm_head.weight";
constexpr std::string_view kInheritedOptions =
    "paligemma_variant action_expert_variant optimizer_lr optimizer_betas optimizer_eps optimizer_weight_decay "
    "optimizer_grad_clip_norm scheduler_warmup_steps scheduler_decay_steps scheduler_decay_lr";

bool contains(std::string_view name, std::string_view part) { return name.find(part) != std::string_view::npos; }

/// LeRobot casts only these weights when its config says bfloat16.
bool is_cast(const std::string& name) {
  return name.starts_with(kBackbones) && !name.starts_with(models::pi::kVision) &&
         !name.starts_with(models::pi::kProjector) && !contains(name, "norm.");
}

class PiTrainable final : public FlowTrainable {
 public:
  PiTrainable(const Loading& loading, const Layout& layout, const BaseOverrides& overrides)
      : model_(layout.framework == Framework::openpi ? read_openpi_base(loading, layout, base)
                                                     : read_lerobot_base(loading, layout.required_config(), base)) {
    model_.horizon = overrides.horizon.value_or(model_.horizon);
    if (!overrides.dtype.empty()) model_.round_rope_frequencies = overrides.dtype == "bfloat16";
    if (model_.flow.pins_actions && overrides.max_delay == 0) {
      loading.warn(
          "was trained for real-time chunking, but without --rtc-max-delay the result has only the guided mode");
    }
    if (is_pi05()) base.max_delay = overrides.max_delay;
    if (base.lerobot.config) base.optimizer.read(*base.lerobot.config);
    base.masks_loss = overrides.max_delay > 0;
    base.folder = loading.files.folder();
    base.tokenizer_file = loading.checkpoint.tokenizer_file;
    base.horizon = model_.horizon;
    base.max_state_dim = max_state_dim(model_);
    base.max_action_dim = model_.padded_action_dim;
    base.dtype = model_.round_rope_frequencies ? "bfloat16" : "float32";
    base.normalization = is_pi05() ? "QUANTILES" : "MEAN_STD";
    base.token_embeddings = kTable;
  }

  void widen(Index state_dim, Index action_dim) override {
    model_.padded_state_dim = std::max(model_.padded_state_dim, state_dim);
    base.max_state_dim = max_state_dim(model_);
    base.max_action_dim = model_.padded_action_dim = std::max(model_.padded_action_dim, action_dim);
    resize_projections(model_.padded_state_dim, model_.padded_action_dim);
  }

  lerobot::Files policy_files(const TrainingData& data) const override {
    using Document = nlohmann::ordered_json;
    const lerobot::Normalization& n = data.normalization;
    Document config = lerobot::start_config(name_of(model_.version), data);
    config.update(
        {{"dtype", base.dtype},
         {"chunk_size", model_.horizon},
         {"n_action_steps", base.lerobot.executed_steps(base.horizon)},
         {"max_state_dim", model_.padded_state_dim},
         {"max_action_dim", model_.padded_action_dim},
         {"num_inference_steps", model_.flow.steps},
         {"min_period", model_.flow.min_period},
         {"max_period", model_.flow.max_period},
         {"use_relative_actions", n.is_relative},
         {"relative_exclude_joints", n.absolute_joints},
         {"action_feature_names", n.action_names.empty() ? Document() : Document(n.action_names)},
         {"image_resolution", {model_.image_size, model_.image_size}},
         {"tokenizer_max_length", model_.max_tokens},
         {"normalization_mapping", {{"VISUAL", "IDENTITY"}, {"STATE", n.state_mode}, {"ACTION", n.action_mode}}}});
    if (base.max_delay > 0) config["rtc_training_max_delay"] = base.max_delay;
    base.lerobot.pass_on(kInheritedOptions, config);
    return lerobot::policy_files(
        config, data,
        lerobot::PromptSteps{is_pi05() ? kStatePromptStep : kNewlineStep, model_.max_tokens,
                             base.lerobot.tokenizer_name.value_or(kTokenizerName), base.tokenizer_file});
  }

  void load_policy(const Loading& loading) override {
    model_ = load_around_weights(loading, base.tokenizer_file, base.weights);
    model_.flow.masks_loss = base.masks_loss;
  }

  std::vector<std::string> state_texts() const override {
    std::vector<std::string> texts;
    // Each bin stands first, in the middle and last, since its tokens may depend on its neighbours.
    for (int bin = -1; is_pi05() && bin < 256; ++bin) texts.push_back(prompt_ending(fmt::format("{0} {0} {0}", bin)));
    return texts;
  }

  bool is_trained(const std::string& weight, std::string_view mode) const override {
    if (mode == "full") return true;
    if (mode == "frozen-vision") return !weight.starts_with(models::pi::kVision);
    return !weight.starts_with(mode == "expert" ? models::pi::kPaliGemma : kBackbones);
  }

  bool takes_lora(const std::string& layer) const override { return !layer.starts_with(models::pi::kVision); }

  std::optional<float> initial_value(const std::string& weight, const Dims& dims) const override {
    // Gemma's norms add 1 to their weights, and an adaptive norm starts with its gate shut. So both start at 0.
    if (dims.size() > 1 && !contains(weight, "norm.dense.")) return std::nullopt;
    return weight.starts_with(models::pi::kVision) && weight.ends_with(".weight") ? 1 : 0;
  }

  TensorMap stored_weights(const TensorMap& weights) const override {
    TensorMap stored;
    const auto add = [&](const std::string& name, const Tensor& tensor) {
      const std::string key =
          replace_all(name, models::pi::kVision, fmt::format("{}.vision_model", models::pi::kVision));
      stored["model." + key] = model_.round_rope_frequencies && is_cast(name) ? as_bf16(tensor) : tensor;
    };
    for (const auto& [name, tensor] : weights) {
      const bool is_left_over =
          contains(name, "normalize_") || name == kTextHead || (is_pi05() && name.starts_with("state_proj."));
      // LeRobot overwrites the embedding table with the text head, so the table is stored under that name.
      if (!is_left_over) add(name == kTable ? kTextHead : name, tensor);
    }
    // LeRobot requires the expert's text head, though nothing uses it.
    if (!weights.contains(kExpertHead)) {
      const Dims dims = {weights.at(kTable).dims()[0], weights.at("action_in_proj.weight").dims()[0]};
      add(kExpertHead, as_bf16(filled_tensor(dims, 0)));
    }
    return stored;
  }

 private:
  graph::Graph build_loss(Index image_tokens, Index action_dim) override {
    return models::pi::build_loss(model_, base.weights, image_tokens, action_dim);
  }

  bool is_pi05() const { return model_.version == Version::pi05; }

  models::pi::Config model_;
};

}  // namespace

std::unique_ptr<Trainable> open_for_training(const Loading& loading, const Layout& layout,
                                             const BaseOverrides& overrides) {
  return std::make_unique<PiTrainable>(loading, layout, overrides);
}

}  // namespace sinew::pi
