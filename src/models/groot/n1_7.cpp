#include "models/groot/n1_7.h"

#include "models/blocks/dit.h"
#include "models/blocks/qwen_vision.h"
#include "models/groot/action_head.h"

namespace sinew::models::groot::n1_7 {
namespace {

Rotary given_angles(graph::Builder& g, graph::Length rows, Index head_dim) {
  const Value cosines = g.input(kCosinesInput, rows, head_dim);
  return {cosines, g.input(kSinesInput, rows, head_dim)};
}

graph::Graph build_vision(Weights& weights, Index token_width, const Config& config, const Additions& additions) {
  prepare_qwen_vision(weights, std::string(kVision));
  graph::Builder g;
  const Scope w = Scope(g, weights) / kVision;
  const Dims kernel = w.dims("patch_embed.proj.still", {kAny, 3, kAny, kAny});
  if (kernel[0] % (4 * config.vision_heads) != 0 || kernel[2] != kernel[3]) {
    w.refuse(
        "patch_embed.proj.weight",
        fmt::format("must take square patches, and give each of {} heads a multiple of 4 values", config.vision_heads));
  }
  const graph::Length rows = g.variable(config.max_image_tokens) * kQwenBlockPatches;
  const Value pixels = g.input("patches", rows, 3 * kernel[2] * kernel[3]);
  QwenPatches patches{.pixels = gather(pixels, g.input(kBlocksInput, rows, 1, DType::i32)),
                      .table_weights = g.input(kTableWeightsInput, rows, kTableRowsInputs.size()),
                      .rotary = given_angles(g, rows, kernel[0] / config.vision_heads)};
  for (std::size_t i = 0; i < kTableRowsInputs.size(); ++i) {
    patches.table_rows[i] = g.input(kTableRowsInputs[i], rows, 1, DType::i32);
  }
  return g.finish(qwen_vision(w, patches, additions.deepstack_layers, token_width));
}

}  // namespace

Model build(const Config& config, const Additions& additions, Weights& weights) {
  choose_embodiment(weights, config.embodiment);
  weights.tie(fmt::format("{}.embed_tokens.weight", kLanguage), "backbone.model.lm_head.weight");
  graph::Builder g;
  const Scope w(g, weights);
  const Scope language = w / kLanguage;
  const Value table = language.weight("embed_tokens.weight", {kAny, kAny});
  const auto [vocabulary, width] = std::pair(table.rows().fixed, table.cols());
  graph::Graph vision = build_vision(weights, width, config, additions);
  const Inputs in = declare_inputs(g, g.variable(config.cameras * config.max_image_tokens), width, config);
  const Value words = gather(table, in.tokens);

  // DeepStack adds features from inside the vision tower to the images' rows.
  const Index receiving_layers = config.language.layers - (additions.adds_after_last_layer ? 0 : 1);
  std::vector<std::string> features = {kImagesInput};
  std::vector<Value> deepstack;
  for (Index i = 1; i < std::ssize(vision.outputs) && i <= receiving_layers; ++i) {
    const Value own = g.input(features.emplace_back(fmt::format("deepstack_{}", i - 1)), in.images.rows(), width);
    deepstack.push_back(in.interleaved(words * 0, own));
  }
  vision.outputs.resize(features.size());
  const Rotary rotary = given_angles(g, in.sequence.rows(), qwen3_head_dim(language));
  Value x = qwen3_layers(language, in.interleaved(words, in.images).named("prefix_embeddings"), config.language, rotary,
                         deepstack);

  const Scope head = w / "action_head";
  const Scope context = head / "vl_self_attention.transformer_blocks";
  const bool has_context = context.has("0.norm1.weight");
  if (config.norms_context) x = layer_norm(head / "vlln", x, kEpsilon);
  if (has_context) {
    x = self_attention_transformer(head / "vl_self_attention", x, additions.context_heads,
                                   config.loss.value_or(LossConfig()).context_dropout);
  }
  const Value actions = action_head(head, x, in, config);

  // The policy writes no text.
  w.ignore("backbone.model.lm_head");
  language.ignore("norm");
  weights.check_all_explained();

  const Scope blocks = w / kVision / "blocks";
  Model model{
      .name = "groot-n1.7",
      .vision = std::move(vision),
      .graph = g.finish({actions}),
      .feature_inputs = std::move(features),
      .denoising_inputs = {kNoiseInput, kStateInput, kPreviousChunkInput, kGuidanceInput},
      .variables = {LengthVariable::all_image_tokens, LengthVariable::prompt_tokens},
      .cameras = config.cameras,
      .steps = config.steps,
      .vocabulary = vocabulary,
      .transformers = {{"vision", blocks.count_layers(), blocks.dims("0.norm1.weight", {kAny})[0], blocks.path()},
                       {"language", config.language.layers, width, (language / "layers").path()}}};
  if (has_context) model.transformers.push_back({"context", context.count_layers(), width, context.path()});
  model.transformers.push_back(
      {"dit", config.dit_layers, config.dit_heads * config.dit_head_dim, (head / "model.transformer_blocks").path()});
  return model;
}

}  // namespace sinew::models::groot::n1_7
