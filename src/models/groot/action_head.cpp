#include "models/groot/action_head.h"

#include <cmath>

#include "models/blocks/dit.h"
#include "models/blocks/guidance.h"

namespace sinew::models::groot {
namespace {

/// Returns the context that each block of the diffusion transformer attends to.
std::vector<Value> contexts_of(Value features, const Inputs& in, const Config& config) {
  const Value text = gather(features, in.text_positions);
  const Value images = gather(features, in.image_positions);
  std::vector<Value> contexts(config.dit_layers);
  for (Index i = 0; i < config.dit_layers; i += 2) {
    contexts[i] = config.text_every == 0 ? features : (i / 2 % config.text_every == 0 ? text : images);
  }
  return contexts;
}

Value two_layers(const Scope& w, Value x, Index outputs) {
  return linear(w / "layer2", relu(linear(w / "layer1", x)), outputs);
}

Value velocity(const Scope& w, Value actions, Value time, Value state, const std::vector<Value>& contexts,
               const Config& config) {
  const Index width = state.cols();
  const Scope encoder = w / "action_encoder";
  Value x = linear(encoder / "W1", actions, width);
  x = graph::join_columns({x, time_code(time, width / 2, width / 2)});
  x = linear(encoder / "W3", silu(linear(encoder / "W2", x)), width);
  if (config.adds_positions) {
    const Value table = w.weight("position_embedding.weight", {kAny, width});
    if (table.rows().fixed < config.horizon) {
      w.refuse("position_embedding.weight", "has fewer rows than action_horizon");
    }
    x = x + slice_rows(table, 0, config.horizon);
  }
  x = dit(w / "model", graph::join_rows({state, x}), time, contexts, config.dit_heads,
          config.loss.value_or(LossConfig()).dit_dropout);
  return two_layers(w / "action_decoder", slice_rows(x, 1, config.horizon), actions.cols());
}

Value encode_state(const Scope& w, Value state, const Config& config) {
  return two_layers(w / "state_encoder", state, config.dit_heads * config.dit_head_dim);
}

/// Unlike in π0, time runs from 0, which is noise, to 1.
Value squared_errors(const Scope& w, const std::vector<Value>& contexts, const Inputs& in, const Config& config,
                     const LossConfig& loss) {
  graph::Builder& g = *in.noise.builder;
  const Value keeps = g.input(kKeepsStateInput, {1}, 2);
  const Value state = encode_state(w, in.state * columns(keeps, 0, 1), config) * columns(keeps, 1, 1);
  const Value time = g.input(kTimeInput, {1}, 1);
  const Value actions = g.input(kActionsInput, in.noise.rows(), in.noise.cols());
  const Value bucket = floor(time * static_cast<float>(config.time_buckets));
  const Value predicted = velocity(w, in.noise * (1 - time) + actions * time, bucket, state, contexts, config);
  const Value error = columns(slice_rows(predicted - (actions - in.noise), 0, loss.horizon), 0, loss.action_dim);
  return (error * error).named("squared_errors");
}

}  // namespace

Inputs declare_inputs(graph::Builder& g, graph::Length images, Index width, const Config& config) {
  const graph::Length text = g.variable(config.max_text_tokens);
  const auto ids = [&](const char* name, graph::Length rows) { return g.input(name, rows, 1, DType::i32); };
  return {g.input(kNoiseInput, {config.horizon}, config.padded_action_dim),
          g.input(kImagesInput, images, width),
          g.input(kStateInput, {1}, config.padded_state_dim),
          ids(kTokensInput, text),
          ids(kSequenceInput, text + images),
          ids(kTextPositionsInput, text),
          ids(kImagePositionsInput, images)};
}

void choose_embodiment(Weights& weights, Index row) {
  for (const char* layer : {"state_encoder.layer1", "state_encoder.layer2", "action_encoder.W1", "action_encoder.W2",
                            "action_encoder.W3", "action_decoder.layer1", "action_decoder.layer2"}) {
    const std::string path = fmt::format("action_head.{}.", layer);
    const Tensor matrices = weights.take(path + "W", {kAny, kAny, kAny});
    const Dims& dims = matrices.dims();
    if (row >= dims[0]) {
      weights.refuse(path + "W", fmt::format("has {} embodiments, so none with the id {}", dims[0], row));
    }
    weights.derive_part(path + "weight", path + "W", matrices, row, /*transposes=*/true);
    weights.derive_part(path + "bias", path + "b", weights.take(path + "b", {dims[0], dims[2]}), row);
  }
}

Value action_head(const Scope& w, Value features, const Inputs& in, const Config& config) {
  const std::vector<Value> contexts = contexts_of(features, in, config);
  if (config.loss) return squared_errors(w, contexts, in, config, *config.loss);
  const Value state = encode_state(w, in.state, config);
  Value actions = in.noise;
  const Guidance guided(actions, config.steps);
  const auto steps = static_cast<double>(config.steps);
  for (Index step = 0; step < config.steps; ++step) {
    const double bucket = std::floor(static_cast<double>(step) / steps * static_cast<double>(config.time_buckets));
    const Value time = actions.builder->constant({{1}, {static_cast<float>(bucket)}});
    const Value free = velocity(w, actions, time, state, contexts, config);
    actions =
        actions + guided(actions, free, step, 1 - static_cast<double>(step) / steps) * static_cast<float>(1 / steps);
  }
  return actions.named("normalized_actions");
}

}  // namespace sinew::models::groot
