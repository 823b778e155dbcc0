// Makes ACT's layers with the sizes and the initial scales that LeRobot gives them.
#include "checkpoints/deferred.h"
#include "checkpoints/weight_files.h"
#include "families/act/act.h"
#include "families/fresh_weights.h"

namespace sinew::act {
namespace {

void add_layer(FreshWeights& fresh, const std::string& layer, Index width, Index hidden) {
  const auto xavier = [&](const std::string& name, Index outputs, Index inputs) {
    fresh.add_random(name, {outputs, inputs}, std::sqrt(2 / static_cast<double>(outputs + inputs)));
  };
  const auto linear = [&](const std::string& name, Index outputs, Index inputs) {
    fresh.add_linear(name, {outputs, inputs});
    // LeRobot leaves the variational encoder at PyTorch's own scale.
    if (!layer.starts_with("vae_")) xavier(name + ".weight", outputs, inputs);
  };
  const bool is_decoder = layer.starts_with("decoder");
  for (const std::string attention : {"self_attn", "multihead_attn"}) {
    if (attention != "self_attn" && !is_decoder) continue;
    xavier(layer + attention + ".in_proj_weight", 3 * width, width);
    linear(layer + attention + ".out_proj", width, width);
    fresh.add_random(layer + attention + ".in_proj_bias", {3 * width}, 0);
    fresh.add_random(layer + attention + ".out_proj.bias", {width}, 0);
  }
  linear(layer + "linear1", hidden, width);
  linear(layer + "linear2", width, hidden);
}

}  // namespace

void add_transformers_to_resnet(const Loading& loading, const Json& config, TrainingBase& base) {
  const models::Weights resnet =
      read_weight_files(loading.files, [](const std::string& name) { return "backbone." + name; });
  base.weights = models::Weights(loading.files.folder() / "model.safetensors");
  for (const auto& [name, entry] : resnet.entries()) {
    if (!name.starts_with("backbone.fc.") && !name.ends_with(".num_batches_tracked")) base.weights.add(name, entry);
  }
  const auto size = [&](const char* key) { return config[key].integer(1, kMaxDim * kMaxDim); };
  const Index width = size("dim_model");
  FreshWeights fresh(base, config.file());
  const auto add_norm = [&](const std::string& name) {
    fresh.add(name + ".weight", filled_tensor({width}, 1));
    fresh.add(name + ".bias", filled_tensor({width}, 0));
  };
  for (const std::string stack : {"vae_encoder", "encoder", "decoder"}) {
    for (Index i = 0; i < size(fmt::format("n_{}_layers", stack).c_str()); ++i) {
      const std::string layer = fmt::format("{}.layers.{}.", stack, i);
      add_layer(fresh, layer, width, size("dim_feedforward"));
      for (Index norm = 1; norm <= (stack == "decoder" ? 3 : 2); ++norm) add_norm(fmt::format("{}norm{}", layer, norm));
    }
  }
  add_norm("decoder.norm");
  const char* last = base.weights.contains("backbone.layer4.0.conv3.weight") ? "conv3" : "conv2";
  const Dims any(4, models::kAny);
  const Index channels = base.weights.take(fmt::format("backbone.layer4.0.{}.weight", last), any).dims()[0];
  fresh.add_linear("encoder_img_feat_input_proj", {width, channels, 1, 1});
  fresh.add_linear("encoder_latent_input_proj", {width, size("latent_dim")});
  fresh.add_linear("vae_encoder_latent_output_proj", {2 * size("latent_dim"), width});
  fresh.add_random("vae_encoder_cls_embed.weight", {1, width}, 1);
}

std::vector<std::string> fit_layers_to_robot(const Json& config, Index state_dim, Index action_dim,
                                             TrainingBase& base) {
  const Index width = base.weights.take("encoder_latent_input_proj.weight", {models::kAny, models::kAny}).dims()[0];
  std::vector<std::pair<std::string, Dims>> layers = {{"encoder_robot_state_input_proj", {width, state_dim}},
                                                      {"encoder_1d_feature_pos_embed", {2, width}},
                                                      {"decoder_pos_embed", {base.horizon, width}},
                                                      {"action_head", {action_dim, width}}};
  if (config["use_vae"].boolean()) {
    layers.insert(layers.end(), {{"vae_encoder_robot_state_input_proj", {width, state_dim}},
                                 {"vae_encoder_action_input_proj", {width, action_dim}}});
  }
  FreshWeights fresh(base, config.file());
  std::vector<std::string> renewed;
  for (const auto& [layer, dims] : layers) {
    const std::string weight = layer + ".weight";
    if (base.weights.contains(weight) && base.weights.entries().at(weight).tensor.dims() == dims) continue;
    layer.ends_with("_embed") ? fresh.add_random(weight, dims, 1) : fresh.add_linear(layer, dims);
    renewed.push_back(layer);
  }
  return renewed;
}

}  // namespace sinew::act
