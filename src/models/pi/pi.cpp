#include "models/pi/pi.h"

#include <cmath>

#include "models/blocks/gemma.h"

namespace sinew::models::pi {
namespace {

constexpr std::string_view kEmbeddings = "embed_tokens.weight";

graph::Graph build_vision(Weights& weights, Index image_size, Index width) {
  graph::Builder g;
  const Scope w(g, weights);
  const PatchGrid grid = siglip_grid(w / kVision, image_size);
  const Value patches = g.input("patches", {grid.count()}, grid.values_per_patch());
  return g.finish({linear(w / kProjector / "linear", siglip(w / kVision, patches, grid, kVisionHeads), width)});
}

Value embed_prefix(Value table, Value images, Value tokens) {
  const Value words = gather(table, tokens) * static_cast<float>(std::sqrt(table.cols()));
  return graph::join_rows({images, words}).named("prefix_embeddings");
}

/// The KV cache is passed by value, so that no denoising step sees the actions of another.
Value velocity(const Scope& w, Value actions, Condition time, KvCache cache, const Rotary& rotary,
               const Config& config) {
  auto [x, code] = embed_actions_and_time(w, actions, time.rows, config.flow);
  Condition condition;
  if (config.version == Version::pi05) {
    condition = {silu(linear(w / "time_mlp_out", silu(linear(w / "time_mlp_in", code)))), time.choices};
  } else {
    x = add_time_to_actions(w, x, code);
  }
  return linear(w / "action_out_proj", gemma(w / kExpert, x, cache, rotary, condition), actions.cols());
}

Rotary make_rotary(graph::Builder& g, const Scope& language, Index max_positions, const Config& config) {
  constexpr std::string_view kKeys = "layers.0.self_attn.k_proj.weight";
  const Index head_dim = language.dims(kKeys, {kAny, kAny})[0];
  if (head_dim % 2 != 0) language.refuse(kKeys, "must have an even number of rows");
  return {g, head_dim, max_positions, kRopeBase, config.round_rope_frequencies};
}

/// Adds the inputs for the images' features, the tokens and π0's state.
EncodedObservation read_observation(graph::Builder& g, const Scope& w, Index rows_an_image, const Config& config) {
  const Value table = (w / kLanguage).weight(kEmbeddings, {kAny, kAny});
  const Value images = g.input(kImagesInput, g.variable(config.cameras) * rows_an_image, table.cols());
  const Value tokens = g.input(kTokensInput, g.variable(config.max_tokens), 1, DType::i32);
  const Value prefix = embed_prefix(table, images, tokens);
  // The inner type must be named, or GCC destroys it twice when make_rotary throws.
  EncodedObservation context{KvCache{.layers = std::vector<KvCache::Layer>((w / kLanguage / "layers").count_layers())},
                             make_rotary(g, w / kLanguage, g.graph().max_rows(prefix.id) + 1 + config.horizon, config)};
  gemma(w / kLanguage, prefix, context.cache, context.rotary);
  if (config.version == Version::pi0) {
    // The state token does not see the actions, so one run serves every step.
    const Value state = g.input(kStateInput, {1}, config.padded_state_dim);
    const Index width = w.dims("action_in_proj.weight", {kAny, config.padded_action_dim})[0];
    gemma(w / kExpert, linear(w / "state_proj", state, width), context.cache, context.rotary);
  }
  return context;
}

}  // namespace

graph::Graph build_loss(const Config& config, Weights& weights, Index rows_an_image, Index action_dim) {
  graph::Builder g;
  const Scope w(g, weights);
  const Value noise = g.input(kNoiseInput, {config.horizon}, config.padded_action_dim);
  const EncodedObservation context = read_observation(g, w, rows_an_image, config);
  return g.finish({flow_loss(noise, config.flow, action_dim, [&](Value noisy, Condition time) {
    return velocity(w, noisy, time, context.cache, context.rotary, config);
  })});
}

Model build(const Config& config, Weights& weights) {
  graph::Builder g;
  const Scope w(g, weights);
  const Value table = (w / kLanguage).weight(kEmbeddings, {kAny, kAny});
  graph::Graph vision = build_vision(weights, config.image_size, table.cols());
  const Value noise = g.input(kNoiseInput, {config.horizon}, config.padded_action_dim);
  const EncodedObservation context = read_observation(g, w, vision.max_rows(vision.outputs[0]), config);
  const Index depth = std::ssize(context.cache.layers);
  const Index expert_width = w.dims("action_in_proj.weight", {kAny, config.padded_action_dim})[0];
  const Value actions = denoise(noise, config.flow, [&](Value noisy, Condition time) {
    return velocity(w, noisy, time, context.cache, context.rotary, config);
  });

  // The policy writes no text.
  (w / kPaliGemma).ignore("lm_head.weight");
  w.ignore("paligemma_with_expert.gemma_expert.lm_head.weight");
  weights.check_all_explained();

  const Index vision_width = (w / kVision).dims("post_layernorm.weight", {kAny})[0];
  const auto [vocabulary, width] = std::pair(table.rows().fixed, table.cols());
  const Scope encoder = w / kVision / "encoder.layers";
  return {.name = name_of(config.version),
          .vision = std::move(vision),
          .graph = g.finish({actions.named("normalized_actions")}),
          .feature_inputs = {kImagesInput},
          .denoising_inputs = {kNoiseInput, kStateInput, kPreviousChunkInput, kGuidanceInput, kPinnedInput},
          .variables = {LengthVariable::cameras, LengthVariable::prompt_tokens},
          .cameras = config.cameras,
          .steps = config.flow.steps,
          .vocabulary = vocabulary,
          .transformers = {{"vision", encoder.count_layers(), vision_width, encoder.path()},
                           {"language", depth, width, (w / kLanguage / "layers").path()},
                           {"expert", depth, expert_width, (w / kExpert / "layers").path()}}};
}

}  // namespace sinew::models::pi
