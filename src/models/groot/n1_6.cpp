#include <cmath>

#include "models/blocks/siglip.h"
#include "models/groot/action_head.h"

namespace sinew::models::groot {
namespace {

graph::Graph build_vision(Weights& weights, Index width, const Config& config) {
  graph::Builder g;
  const Scope w(g, weights);
  const graph::Length rows = g.variable(config.max_image_tokens) * kTokenPatches;
  const Scope embeddings = w / kVision / "embeddings";
  Value x = linear(embeddings / "patch_embedding", g.input("patches", rows, 3 * kPatch * kPatch));
  const Value table = embeddings.weight("position_embedding.transposed", {x.cols(), kAny});
  x = (x + graph::linear(g.input(kPositionWeightsInput, rows, table.cols()), table)).named(embeddings.path());
  x = siglip_encoder(w / kVision, x, config.vision_heads);

  const Scope projector = w / "backbone.model.mlp1";
  const Value blocks = g.input(kBlocksInput, rows, 1, DType::i32);
  x = layer_norm(projector / 0, interleave(gather(x, blocks), kTokenPatches), kEpsilon);
  return g.finish({linear(projector / 3, gelu_erf(linear(projector / 1, x)), width)});
}

}  // namespace

Model build_n1_6(const Config& config, Weights& weights) {
  choose_embodiment(weights, config.embodiment);
  const std::string positions = fmt::format("{}.embeddings.position_embedding.", kVision);
  const Tensor table = weights.take(positions + "weight", {kAny, kAny});
  if (std::pow(std::round(std::sqrt(table.dims()[0])), 2) != static_cast<double>(table.dims()[0])) {
    weights.refuse(positions + "weight", "must have a row for each patch of a square");
  }
  weights.derive_part(positions + "transposed", positions + "weight",
                      table.reshaped({1, table.dims()[0], table.dims()[1]}), 0, /*transposes=*/true);

  graph::Builder g;
  const Scope w(g, weights);
  const Dims words = (w / kLanguage).dims("embed_tokens.weight", {kAny, kAny});
  graph::Graph vision = build_vision(weights, words[1], config);
  const graph::Length images = g.variable(config.max_image_tokens) * config.cameras;
  const Inputs in = declare_inputs(g, images, words[1], config);
  const Value table_of_words = (w / kLanguage).weight("embed_tokens.weight", {kAny, kAny});
  Value x = qwen3(w / kLanguage, in.interleaved(gather(table_of_words, in.tokens), in.images), config.language);
  if (config.norms_context) x = layer_norm(w / "action_head.vlln", x, kEpsilon);
  const Value actions = action_head(w / "action_head", x, in, config);

  // The policy writes no text, pools no image, and masks its state only in training.
  w.ignore("backbone.model.language_model.lm_head");
  (w / kVision).ignore("head");
  w.ignore("action_head.mask_token");
  weights.check_all_explained();

  const Scope encoder = w / kVision / "encoder.layers";
  return {.name = "groot-n1.6",
          .vision = std::move(vision),
          .graph = g.finish({actions}),
          .feature_inputs = {kImagesInput},
          .denoising_inputs = {kNoiseInput, kStateInput, kPreviousChunkInput, kGuidanceInput},
          .variables = {LengthVariable::image_tokens, LengthVariable::prompt_tokens},
          .cameras = config.cameras,
          .steps = config.steps,
          .vocabulary = words[0],
          .transformers = {{"vision", encoder.count_layers(), table.dims()[1], encoder.path()},
                           {"language", config.language.layers, words[1], (w / kLanguage / "layers").path()},
                           {"dit", config.dit_layers, config.dit_heads * config.dit_head_dim,
                            "action_head.model.transformer_blocks"}}};
}

}  // namespace sinew::models::groot
