// Makes a SmolVLA from a bare SmolVLM, with the sizes and the initial scales that LeRobot gives it.
#include "checkpoints/deferred.h"
#include "checkpoints/weight_files.h"
#include "families/fresh_weights.h"
#include "families/smolvla/smolvla.h"

namespace sinew::smolvla {
namespace {

/// Keeps the first layers of the language model, rounded to bfloat16 as LeRobot loads them.
models::Weights truncated(const models::Weights& all, Index depth, const Path& file) {
  models::Weights kept(file);
  const std::string layers = fmt::format("{}.layers.", models::smolvla::kLanguage);
  for (auto [name, entry] : all.entries()) {
    if (name.starts_with(layers) && std::strtol(name.c_str() + layers.size(), nullptr, 10) >= depth) continue;
    entry.tensor = as_bf16(entry.tensor);
    kept.add(name, std::move(entry));
  }
  return kept;
}

}  // namespace

void add_expert_to_backbone(const Loading& loading, const Json& backbone, const Json& config, TrainingBase& base) {
  constexpr Index kAny = models::kAny;
  const std::string language(models::smolvla::kLanguage);
  const Index depth = config["num_vlm_layers"].integer(1, models::kMaxLayers);
  const auto rename = [](const std::string& name) { return "vlm_with_expert.vlm." + name; };
  base.weights =
      truncated(read_weight_files(loading.files, rename), depth, loading.files.folder() / "model.safetensors");
  base.weights.tie(kTextHead, kTable);

  const auto rows_of = [&](const char* name) { return base.weights.take(language + name, {kAny, kAny}).dims()[0]; };
  const Index backbone_width = rows_of(".layers.0.self_attn.o_proj.weight");
  const Index queries = rows_of(".layers.0.self_attn.q_proj.weight");
  const Index keys = rows_of(".layers.0.self_attn.k_proj.weight");
  const auto width =
      static_cast<Index>(static_cast<double>(backbone_width) * config["expert_width_multiplier"].number());
  const Index hidden = round_up(4 * (2 * width / 3), 256);
  const double deviation = backbone["text_config"].number_or("initializer_range", 0.02);

  FreshWeights fresh(base, backbone.file());
  // transformers stores these two kinds of layer in bfloat16.
  const auto add_norm = [&](const std::string& name) {
    fresh.add(name + ".weight", as_bf16(filled_tensor({width}, 1)));
  };
  const auto add_llama_linear = [&](const std::string& name, const Dims& dims) {
    fresh.add(name + ".weight", as_bf16(filled_tensor(dims, 0)));
    base.fresh_weights[name + ".weight"] = deviation;
  };
  for (Index i = 0; i < base.weights.count_layers(language + ".layers"); ++i) {
    const std::string layer = fmt::format("{}.layers.{}.", models::smolvla::kExpert, i);
    for (const char* norm : {"input_layernorm", "post_attention_layernorm"}) add_norm(layer + norm);
    for (const auto& [name, outputs, inputs] : {std::tuple("self_attn.q_proj", queries, width),
                                                {"self_attn.o_proj", width, queries},
                                                {"mlp.gate_proj", hidden, width},
                                                {"mlp.up_proj", hidden, width},
                                                {"mlp.down_proj", width, hidden}}) {
      add_llama_linear(layer + name, {outputs, inputs});
    }
    const bool attends_to_itself = i % config["self_attn_every_n_layers"].integer(1, models::kMaxLayers) == 0;
    for (const char* name : {"self_attn.k_proj", "self_attn.v_proj"}) {
      attends_to_itself ? add_llama_linear(layer + name, {keys, width})
                        : fresh.add_linear(layer + name, {keys, keys}, /*has_bias=*/false);
    }
  }
  add_norm(fmt::format("{}.norm", models::smolvla::kExpert));
  fresh.add_linear("state_proj", {backbone_width, base.max_state_dim});
  fresh.add_linear("action_in_proj", {width, base.max_action_dim});
  fresh.add_linear("action_out_proj", {base.max_action_dim, width});
  fresh.add_linear("action_time_mlp_in", {width, 2 * width});
  fresh.add_linear("action_time_mlp_out", {width, width});
}

}  // namespace sinew::smolvla
