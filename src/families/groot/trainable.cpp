// Fine-tuning GR00T N1.6 and N1.7, with Isaac-GR00T's loss, frozen parts and checkpoint format.
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "checkpoints/deferred.h"
#include "checkpoints/weight_files.h"
#include "families/groot/n1_7.h"

namespace sinew::groot {
namespace {

using Document = nlohmann::ordered_json;

constexpr std::string_view kHead = "action_head.";
constexpr std::string_view kDitBlocks = "action_head.model.transformer_blocks.";
constexpr const char* kN17TextHead = "backbone.model.lm_head.weight";
constexpr Index kUsualHorizon = 16;

models::BlockDropout dropout_of(const std::optional<Json>& settings) {
  if (!settings) return {};
  const double rate = settings->number_or("dropout", 0.1);
  if (rate < 0 || rate >= 1) (*settings)["dropout"].refuse("must be from 0 to below 1");
  return {rate, settings->boolean_or("final_dropout", true) ? rate : 0};
}

/// The result includes the files that its base takes from the backbone's folder, so that it loads by itself.
lerobot::Files backbone_files(const Loading& loading, const Json& config) {
  Path settings;
  if (is_n1_7(config)) {
    n1_7::Setup setup = read_n1_7_config(loading, config);
    n1_7::read_backbone(loading, setup);
    settings = setup.backbone_source;
  } else {
    settings = read_backbone(loading).config_file;
  }
  lerobot::Files files;
  const auto copy_beside = [&](const Path& file, std::initializer_list<const char*> names) {
    for (const char* name : names) {
      if (!is_file(file) || !is_file(file.parent_path() / name)) continue;
      files[fmt::format("backbone/{}", name)] = MappedFile(file.parent_path() / name).bytes();
    }
  };
  copy_beside(settings, {"config.json", "preprocessor_config.json", "processor_config.json"});
  const Path& tokenizer = loading.checkpoint.tokenizer_file;
  const bool is_in_parts = tokenizer.filename() == "vocab.json";
  files[is_in_parts ? "backbone/vocab.json" : "backbone/tokenizer.json"] = MappedFile(tokenizer).bytes();
  if (is_in_parts) copy_beside(tokenizer, {"merges.txt", "tokenizer_config.json"});
  return files;
}

class GrootTrainable final : public Trainable {
 public:
  GrootTrainable(const Loading& loading, const Json& config, const BaseOverrides& overrides)
      : config_(config),
        is_n1_7_(is_n1_7(config)),
        processor_(read_processor(loading, is_n1_7_)),
        language_(is_n1_7_ ? models::groot::n1_7::kLanguage : models::groot::kLanguage) {
    if (config.number_or("noise_beta_beta", 1) != 1) config["noise_beta_beta"].refuse("must be 1 for training");
    if (config.number_or("state_additive_noise_scale", 0) != 0) {
      loading.warn("adds noise to its state, but Sinew will not");
    }
    base.folder = loading.files.folder();
    choose_embodiment(loading);
    letterboxes_ = chosen_letterbox(loading.options).value_or(trained_letterbox());
    base.horizon = overrides.horizon.value_or(std::min(kUsualHorizon, padded_horizon()));
    const Index padded_dim = is_n1_7_ ? n1_7::kPaddedDim : 29;
    base.max_state_dim = config.integer_or("max_state_dim", padded_dim, 1, kMaxDim);
    base.max_action_dim = config.integer_or("max_action_dim", padded_dim, 1, kMaxDim);
    base.optimizer = {
        .peak_rate = 1e-4, .final_rate = 0, .warmup_share = 0.05, .betas = {0.9, 0.999}, .weight_decay = 1e-5};
    // Isaac-GR00T rounds the weights to bfloat16 when it loads a policy, whatever is stored.
    base.dtype = overrides.dtype.empty() ? "bfloat16" : overrides.dtype;
    base.normalization = processor_.options.boolean_or("use_percentiles", false) ? "QUANTILES" : "MIN_MAX";
    base.token_embeddings = language_ + ".embed_tokens.weight";
    base.default_mode = "expert";
    backbone_files_ = backbone_files(loading, config);
    base.tokenizer_file = loading.checkpoint.tokenizer_file;
    base.weights = read_weight_files(loading.files, std::identity());
    if (is_n1_7_) base.weights.tie(base.token_embeddings, kN17TextHead);
  }

  void widen(Index state_dim, Index action_dim) override {
    base.max_state_dim = std::max(base.max_state_dim, state_dim);
    base.max_action_dim = std::max(base.max_action_dim, action_dim);
    for (const auto& [name, axes, axis, size] : {std::tuple("state_encoder.layer1.W", 3, 1, base.max_state_dim),
                                                 {"action_encoder.W1.W", 3, 1, base.max_action_dim},
                                                 {"action_decoder.layer2.W", 3, 2, base.max_action_dim},
                                                 {"action_decoder.layer2.b", 2, 1, base.max_action_dim}}) {
      const std::string path = fmt::format("{}{}", kHead, name);
      Dims dims = base.weights.take(path, Dims(axes, models::kAny)).dims();
      dims[axis] = size;
      base.weights.replace(path, filled_tensor(dims, 0));
    }
  }

  lerobot::Files policy_files(const TrainingData& data) const override {
    const Document sizes = {{"max_state_dim", base.max_state_dim}, {"max_action_dim", base.max_action_dim}};
    Document config = Document::parse(config_.dump());
    config.update(sizes);
    config.update(
        {{"tune_llm", data.mode == "full" || data.mode == "frozen-vision"}, {"tune_visual", data.mode == "full"}});
    Document options = Document::parse(processor_.options.dump());
    options.update(sizes);
    options.update({{"use_relative_action", true}, {"clip_outliers", true}});
    options["modality_configs"] = {{tag_, Document::parse(data.modalities ? data.modalities->dump() : "null")}};
    // N1.6's processor refuses this option, whereas its model's config takes any.
    options.erase("letter_box_transform");
    (is_n1_7_ ? options : config)["letter_box_transform"] = letterboxes_;

    lerobot::Files files = backbone_files_;
    const auto add = [&](const char* name, const Document& content) { files[name] = content.dump(2) + '\n'; };
    add("config.json", config);
    add(isaac_groot::kProcessorFile,
        {{"processor_class", config_["model_type"].string() + "Processor"}, {"processor_kwargs", options}});
    add("statistics.json", {{tag_, Document::parse(data.group_statistics ? data.group_statistics->dump() : "null")}});
    add("embodiment_id.json", ids_);
    return files;
  }

  void load_policy(const Loading& loading) override {
    // The result brings its own backbone files and image pipeline.
    Options options = loading.options;
    options.backbone = options.tokenizer = "";
    build_loss_ = load_around_weights({options, loading.purpose, loading.reporter, loading.files, loading.checkpoint},
                                      Json::read(loading.files.folder() / "config.json"), [&] { return base.weights; });
    first_tuned_layer_ = base.weights.count_layers(language_ + ".layers") -
                         config_.integer_or("tune_top_llm_layers", is_n1_7_ ? 0 : 4, 0, models::kMaxLayers);
  }

  GraphPair loss_graphs(const PolicyDefinition& policy) override {
    const models::groot::LossConfig loss{policy.processing.horizon, policy.processing.action_dim,
                                         dropout_of(config_["diffusion_model_cfg"]),
                                         dropout_of(config_.find("vl_self_attention_cfg"))};
    return {policy.model.vision, build_loss_(loss, base.weights), policy.model.feature_inputs};
  }

  void add_targets(const LossTarget& target, Feed& feed) const override {
    std::vector<std::vector<double>> actions = target.actions;
    for (std::vector<double>& action : actions) {
      for (double& value : action) value = std::clamp(value, -1.0, 1.0);
    }
    feed.tensors[kActionsInput] = padded_actions(actions, padded_horizon(), base.max_action_dim);
    // N1.7's processor drops the state at this rate, and then its model drops the state's embedding.
    constexpr double kStateDropout = 0.2;
    const auto keeps = [&](std::uint64_t draw) {
      return is_n1_7_ && target.seed != 0 && as_uniform(split_mix(~target.seed, draw)) < kStateDropout ? 0.0F : 1.0F;
    };
    feed.tensors[models::groot::kKeepsStateInput] = {{2}, {keeps(0), keeps(1)}};
  }

  TimeDistribution time_distribution() const override {
    const double latest = config_.number_or("noise_s", 0.999);
    return {config_.number_or("noise_beta_alpha", 1.5), -latest, latest};
  }

  bool is_trained(const std::string& weight, std::string_view mode) const override {
    if (weight.starts_with(kHead)) return mode != "lora" || weight.find("transformer_blocks") == std::string::npos;
    if (mode != "expert") return mode == "full" || (mode == "frozen-vision" && weight.starts_with(language_));
    const std::string layers = language_ + ".layers.";
    return weight.starts_with(layers) && std::strtol(&weight[layers.size()], nullptr, 10) >= first_tuned_layer_;
  }

  bool takes_lora(const std::string& layer) const override {
    return layer.starts_with(kDitBlocks) && layer.find(".attn1.") != std::string::npos;
  }

  /// The transformers library exempts norms and biases from weight decay.
  Tuning tuning_of(const std::string& weight) const override {
    const auto entry = base.weights.entries().find(weight);
    const bool is_exempt = entry != base.weights.entries().end() && entry->second.tensor.dims().size() == 1 &&
                           !entry->second.stored_name.ends_with(".b");
    return {.decay = is_exempt ? 0.0 : 1.0};
  }

  std::optional<float> initial_value(const std::string& weight, const Dims& dims) const override {
    return weight.ends_with(".b") ? 0 : Trainable::initial_value(weight, dims);
  }

  /// A layer that depends on the embodiment is stored as [embodiments, inputs, outputs].
  Index fan_in(const std::string& weight, const Dims& dims) const override {
    return weight.ends_with(".W") && dims.size() == 3 ? dims[1] : Trainable::fan_in(weight, dims);
  }

  TensorMap stored_weights(const TensorMap& weights) const override {
    TensorMap stored;
    for (const auto& [name, tensor] : weights) {
      const std::string& key = base.weights.entries().at(name).stored_name;
      // The unused text head is tied to the table, and a loader may take either, so both get the trained values.
      const Tensor& table = weights.at(base.token_embeddings);
      const bool is_head = name.ends_with(".lm_head.weight") && tensor.dims() == table.dims();
      const Tensor& own = is_head && table.is_deferred() ? table : tensor;
      stored[key] = base.dtype == "bfloat16" ? as_bf16(own) : own;
    }
    return stored;
  }

 private:
  Index padded_horizon() const {
    return config_.integer_or("action_horizon", is_n1_7_ ? n1_7::kHorizon : kUsualHorizon, 1, kMaxHorizon);
  }

  /// A known embodiment keeps its images. A new one gets squares, which every release of Isaac-GR00T since February
  /// 2026 can make, whereas not every one can leave an image's shape.
  bool trained_letterbox() const {
    return !processor_.statistics.has(tag_) ||
           processor_.options.boolean_or("letter_box_transform", config_.boolean_or("letter_box_transform", true));
  }

  void choose_embodiment(const Loading& loading) {
    tag_ = loading.options.embodiment.empty() ? "new_embodiment" : ascii_lower(loading.options.embodiment);
    ids_ = Document::parse(built_in_ids(is_n1_7_));
    if (processor_.ids) {
      for (const auto& [tag, id] : processor_.ids->members()) ids_[tag] = id.integer(0, kMaxDim);
    }
    if (!ids_.contains(tag_)) {
      std::vector<std::string> tags;
      for (const auto& item : ids_.items()) tags.push_back(item.key());
      fail_in(base.folder,
              "has no place for an embodiment {:?}; for a new robot, leave out --embodiment. The tags are {}", tag_,
              fmt::join(tags, ", "));
    }
    const auto trained = processor_.statistics.members();
    if (loading.options.embodiment.empty() && trained.size() == 1 && trained[0].first != tag_) {
      loading.warn(
          fmt::format("was trained for {0}, but this run starts a new embodiment; to keep training it, give "
                      "--embodiment {0}",
                      trained[0].first));
    }
    base.embodiment = {tag_, padded_horizon(), processor_.options["modality_configs"].find(tag_),
                       processor_.statistics.find(tag_)};
  }

  Json config_;
  bool is_n1_7_;
  isaac_groot::Processor processor_;
  bool letterboxes_ = true;
  std::string language_;
  std::string tag_;
  Document ids_;
  lerobot::Files backbone_files_;
  LossBuilder build_loss_;
  Index first_tuned_layer_ = 0;
};

}  // namespace

std::unique_ptr<Trainable> open_for_training(const Loading& loading, const Layout& layout,
                                             const BaseOverrides& overrides) {
  if (layout.framework != Framework::isaac_groot) {
    fail_in(
        loading.files.folder(),
        "is a GR00T in LeRobot's format, but Sinew trains GR00T only in Isaac-GR00T's; start from a checkpoint such "
        "as nvidia/GR00T-N1.7-3B");
  }
  return std::make_unique<GrootTrainable>(loading, layout.required_config(), overrides);
}

}  // namespace sinew::groot
