#include "models/smolvla/smolvla.h"

#include <cmath>

namespace sinew::models::smolvla {
namespace {

graph::Graph build_vision(Weights& weights, Index width, const Config& config) {
  graph::Builder g;
  const Scope w(g, weights);
  const Index patch = (w / kVision).dims("embeddings.patch_embedding.weight", {kAny, 3, kAny, kAny})[2];
  const PatchGrid grid{patch, config.image_size / patch};
  const Value patches = g.input("patches", {grid.count()}, grid.values_per_patch());
  const Value positions = config.patch_positions ? g.constant(config.patch_positions) : Value();
  const Value x = siglip(w / kVision, patches, grid, config.vision_heads, positions);
  // The pixel shuffle joins each block of patches into one token.
  const Index block = (w / kConnector).dims("weight", {width, kAny})[1] / x.cols();
  return g.finish({unbiased_linear(w / kConnector, flatten(gather(x, g.constant(config.patch_blocks)), block), width)});
}

Value embed_prefix(graph::Builder& g, Value table, Index rows_an_image, const Config& config) {
  const auto scale = static_cast<float>(std::sqrt(table.cols()));
  const Value images = g.input(kImagesInput, g.variable(config.cameras) * rows_an_image, table.cols()) * scale;
  const Value words = gather(table, g.input(kTokensInput, g.variable(config.max_tokens), 1, DType::i32));
  if (!config.marks_images) return graph::join_rows({images, words * scale});
  const Value all = graph::join_rows({words * g.input(kTokenScalesInput, words.rows(), 1), images});
  return gather(all, g.input(kSequenceInput, all.rows(), 1, DType::i32));
}

/// Pairs the expert's layers with evenly spaced layers of the backbone.
KvCache cache_for_expert(const Scope& expert, const KvCache& backbone, const Config& config) {
  const Index depth = (expert / "layers").count_layers();
  if (std::ssize(backbone.layers) % depth != 0) {
    (expert / "layers" / (depth - 1))
        .refuse("self_attn.q_proj.weight",
                fmt::format("makes {} layers in the expert, which do not divide the backbone's {}", depth,
                            backbone.layers.size()));
  }
  KvCache cache{.tokens = backbone.tokens};
  for (Index i = 0; i < std::ssize(backbone.layers); i += std::ssize(backbone.layers) / depth) {
    cache.layers.push_back(backbone.layers[i]);
    cache.layers.back().is_cross_attention = config.self_attention_every == 0 || i % config.self_attention_every != 0;
  }
  return cache;
}

/// Adds the inputs for the images' features, the tokens and the state.
EncodedObservation read_observation(graph::Builder& g, const Scope& w, Index rows_an_image, const Config& config) {
  const Scope language = w / kLanguage;
  const Value table = language.weight("embed_tokens.weight", {kAny, kAny});
  const Value prefix = embed_prefix(g, table, rows_an_image, config).named("prefix_embeddings");
  const Rotary rotary(g, config.head_dim, g.graph().max_rows(prefix.id) + 1 + config.horizon, kRopeBase, false);

  // The images and the prompt do not see the state, so it is a second run of the same layers.
  KvCache backbone{.layers = std::vector<KvCache::Layer>((language / "layers").count_layers())};
  decoder(language, prefix, {.epsilon = config.epsilon}, backbone, rotary);
  const Value state = linear(w / "state_proj", g.input(kStateInput, {1}, config.padded_state_dim), table.cols());
  decoder(language, state, {.epsilon = config.epsilon}, backbone, rotary);
  return {cache_for_expert(w / kExpert, backbone, config), rotary};
}

Value velocity(const Scope& w, Value actions, Condition time, const EncodedObservation& context, const Config& config) {
  const auto [embedded, code] = embed_actions_and_time(w, actions, time.rows, config.flow);
  KvCache cache = context.cache;  // No denoising step may see the actions of another.
  const Value x = decoder(w / kExpert, add_time_to_actions(w, embedded, code),
                          {.epsilon = config.epsilon, .is_causal = true}, cache, context.rotary);
  return linear(w / "action_out_proj", x, actions.cols());
}

}  // namespace

graph::Graph build_loss(const Config& config, Weights& weights, Index rows_an_image, Index action_dim) {
  graph::Builder g;
  const Scope w(g, weights);
  const Value noise = g.input(kNoiseInput, {config.horizon}, config.padded_action_dim);
  const EncodedObservation context = read_observation(g, w, rows_an_image, config);
  return g.finish({flow_loss(noise, config.flow, action_dim,
                             [&](Value noisy, Condition time) { return velocity(w, noisy, time, context, config); })});
}

Model build(const Config& config, Weights& weights) {
  graph::Builder g;
  const Scope w(g, weights);
  const Scope language = w / kLanguage;
  const Value table = language.weight("embed_tokens.weight", {kAny, kAny});
  graph::Graph vision = build_vision(weights, table.cols(), config);
  const Value noise = g.input(kNoiseInput, {config.horizon}, config.padded_action_dim);
  const EncodedObservation context = read_observation(g, w, vision.max_rows(vision.outputs[0]), config);
  const Value actions = denoise(noise, config.flow,
                                [&](Value noisy, Condition time) { return velocity(w, noisy, time, context, config); });

  w.ignore("vlm_with_expert.vlm.lm_head");  // The policy writes no text.
  weights.check_all_explained();

  const Scope encoder = w / kVision / "encoder.layers";
  const auto [vocabulary, width] = std::pair(table.rows().fixed, table.cols());
  return {.name = "smolvla",
          .vision = std::move(vision),
          .graph = g.finish({actions.named("normalized_actions")}),
          .feature_inputs = {kImagesInput},
          // The state runs with the prefix, because the denoising stage would hold a second copy of the backbone.
          .denoising_inputs = {kNoiseInput, kPreviousChunkInput, kGuidanceInput},
          .variables = {LengthVariable::cameras, LengthVariable::prompt_tokens},
          .cameras = config.cameras,
          .steps = config.flow.steps,
          .vocabulary = vocabulary,
          .transformers = {{"vision", encoder.count_layers(), (w / kVision).dims("post_layernorm.weight", {kAny})[0],
                            encoder.path()},
                           {"language", (language / "layers").count_layers(), width, (language / "layers").path()},
                           {"expert", std::ssize(context.cache.layers), (w / kExpert).dims("norm.weight", {kAny})[0],
                            (w / kExpert / "layers").path()}}};
}

}  // namespace sinew::models::smolvla
