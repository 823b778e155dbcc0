#include "models/act/act.h"

namespace sinew::models::act {
namespace {

constexpr float kEpsilon = 1e-5F;

/// PyTorch stores the three projections of an attention as one, but the values here take another input than the keys.
void split_projections(Weights& weights, const std::string& attention, Index width) {
  for (const auto& [kind, dims] : {std::pair("weight", Dims{3 * width, width}), {"bias", {3 * width}}}) {
    const auto part = [&, own = kind](char name) { return fmt::format("{}.{}_proj.{}", attention, name, own); };
    weights.split(fmt::format("{}.in_proj_{}", attention, kind), dims, {part('q'), part('k'), part('v')});
  }
}

Value backbone_features(graph::Builder& g, const Scope& w, const Config& config) {
  const Index stride = resnet_stride(config.dilates);
  const Value pixels = g.input("patches", g.variable(config.max_image_tokens) * stride * stride, 3);
  return resnet(w / "backbone", pixels, g.input(kImageSizeInput, {1}, 2, DType::i32), config.dilates);
}

Value project_features(const Scope& w, Value x, Index width) {
  const Scope projection = w / "encoder_img_feat_input_proj";
  const Value kernel = projection.weight("weight", {width, x.cols(), 1, 1});
  return graph::linear(x, kernel, projection.weight("bias", {width})).named(projection.path());
}

graph::Graph build_vision(Weights& weights, Index width, const Config& config) {
  prepare_resnet(weights, "backbone", /*folds=*/true);
  graph::Builder g;
  const Scope w(g, weights);
  g.graph().has_generous_limits = true;
  return g.finish({project_features(w, backbone_features(g, w, config), width)});
}

/// Tokens with their position embeddings, which are added to the queries and the keys, but not to the values.
struct Sequence {
  Value x;
  Value positions;
};

Value attend(const Scope& w, const Sequence& from, const Sequence& to, const Config& config) {
  const Value q = linear(w / "q_proj", from.x + from.positions);
  const Value k = linear(w / "k_proj", to.x + to.positions);
  const Value v = linear(w / "v_proj", to.x);
  return linear(w / "out_proj", dropping_attention(q, k, v, config.heads, config.dropout), q.cols());
}

/// A decoder's layer has a `memory` to attend to, and an encoder's has none.
Value layer(const Scope& w, Sequence own, const Sequence* memory, const Config& config) {
  Index count = 0;
  const auto add = [&](const auto& sublayer) {
    const auto normed = [&, name = fmt::format("norm{}", ++count)](Value x) {
      return layer_norm(w / name, x, kEpsilon);
    };
    const Value sum = dropout(sublayer(config.norms_first ? normed(own.x) : own.x), config.dropout) + own.x;
    own.x = config.norms_first ? sum : normed(sum);
  };
  add([&](Value x) { return attend(w / "self_attn", {x, own.positions}, {x, own.positions}, config); });
  if (memory != nullptr) {
    add([&](Value x) { return attend(w / "multihead_attn", {x, own.positions}, *memory, config); });
  }
  add([&](Value x) {
    return linear(w / "linear2", dropout(config.activation(linear(w / "linear1", x)), config.dropout), x.cols());
  });
  return own.x.named(w.path());
}

Sequence transformer(const Scope& w, Weights& weights, Sequence tokens, const Sequence* memory, const Config& config) {
  const Scope layers = w / "layers";
  for (Index i = 0; i < layers.count_layers(); ++i) {
    split_projections(weights, (layers / i / "self_attn").path(), tokens.x.cols());
    if (memory != nullptr) split_projections(weights, (layers / i / "multihead_attn").path(), tokens.x.cols());
    tokens.x = layer(layers / i, tokens, memory, config);
  }
  if (memory != nullptr || config.norms_first) tokens.x = layer_norm(w / "norm", tokens.x, kEpsilon);
  return tokens;
}

Value zeros(graph::Builder& g, Index rows, Index cols) {
  return g.constant({{rows, cols}, std::vector<float>(rows * cols)});
}

Index width_of(const Scope& w, const Config& config) {
  const Index width = w.dims("decoder_pos_embed.weight", {config.horizon, kAny})[1];
  if (width % config.heads != 0 || width % 4 != 0) {
    w.refuse("decoder_pos_embed.weight",
             fmt::format("is {} wide, which must be divisible by 4 and by the {} of n_heads", width, config.heads));
  }
  return width;
}

Index latent_dim_of(const Scope& w) { return w.dims("encoder_latent_input_proj.weight", {kAny, kAny})[1]; }

/// A policy without a state or without cameras leaves that value empty.
Value predict(const Scope& w, Weights& weights, Value latent, Value state, Value images, const Config& config) {
  graph::Builder& g = *latent.builder;
  const Index width = width_of(w, config);
  std::vector<Value> parts = {linear(w / "encoder_latent_input_proj", latent, width)};
  const auto [robot, environment] = std::pair(config.robot_state_dim, config.environment_state_dim);
  if (robot > 0) parts.push_back(linear(w / "encoder_robot_state_input_proj", columns(state, 0, robot), width));
  if (environment > 0) {
    parts.push_back(linear(w / "encoder_env_state_input_proj", columns(state, robot, environment), width));
  }
  std::vector<Value> positions = {w.weight("encoder_1d_feature_pos_embed.weight", {std::ssize(parts), width})};
  if (images) {
    parts.push_back(images);
    positions.push_back(g.input(kPositionsInput, images.rows(), width));
  }
  const Sequence tokens{graph::join_rows(parts).named("encoder_tokens"), graph::join_rows(positions)};
  const Sequence memory = transformer(w / "encoder", weights, tokens, nullptr, config);
  const Sequence queries{zeros(g, config.horizon, width), w.weight("decoder_pos_embed.weight", {kAny, kAny})};
  const Value chunk = transformer(w / "decoder", weights, queries, &memory, config).x;
  return linear(w / "action_head", chunk, config.action_dim).named("normalized_actions");
}

/// Returns the mean and the logarithm of the variance of the latent variable, given the actions within the episode.
std::pair<Value, Value> encode_actions(const Scope& w, Weights& weights, Value state, Value actions,
                                       const Tensor& positions, const Config& config) {
  graph::Builder& g = *state.builder;
  const Index width = width_of(w, config);
  const Value recorded = gather(actions, g.positions({0}, g.variable(config.horizon)));
  const Value x = graph::join_rows({w.weight("vae_encoder_cls_embed.weight", {1, width}),
                                    linear(w / "vae_encoder_robot_state_input_proj", state, width),
                                    linear(w / "vae_encoder_action_input_proj", recorded, width)});
  const Sequence tokens{x, gather(g.constant(positions), g.positions({0}, x.rows()))};
  const Value summary = slice_rows(transformer(w / "vae_encoder", weights, tokens, nullptr, config).x, 0, 1);
  const Index size = latent_dim_of(w);
  const Value both = linear(w / "vae_encoder_latent_output_proj", summary, 2 * size);
  return {columns(both, 0, size), columns(both, size, size)};
}

}  // namespace

Model build(const Config& config, Weights& weights) {
  graph::Builder g;
  const Scope w(g, weights);
  const Index width = width_of(w, config);
  Model model{.name = "act", .denoising_inputs = {kStateInput, kPositionsInput}, .cameras = config.cameras};
  const Index state_dim = config.robot_state_dim + config.environment_state_dim;
  const Value state = state_dim > 0 ? g.input(kStateInput, {1}, state_dim) : Value();
  Value images;
  if (config.cameras > 0) {
    images = g.input(kImagesInput, g.variable(config.cameras * config.max_image_tokens), width);
    model.vision = build_vision(weights, width, config);
    model.feature_inputs = {kImagesInput};
    model.variables = {LengthVariable::all_image_tokens};
    const auto is_convolution = [](const graph::Node& node) { return node.as<graph::op::Linear>() != nullptr; };
    const Index channels = w.dims("encoder_img_feat_input_proj.weight", {width, kAny, 1, 1})[1];
    model.transformers.push_back(
        {"resnet", std::ranges::count_if(model.vision.nodes, is_convolution) - 1, channels, "backbone"});
  }
  for (const std::string_view name : {"encoder", "decoder"}) {
    const Scope layers = w / name / "layers";
    model.transformers.push_back({name, layers.count_layers(), width, layers.path()});
  }
  // Only training draws the latent variable and runs the variational encoder.
  const Value actions = predict(w, weights, zeros(g, 1, latent_dim_of(w)), state, images, config);
  for (const auto& [name, entry] : weights.entries()) {
    if (name.starts_with("vae_encoder")) weights.ignore(name);
  }
  weights.check_all_explained();
  g.graph().has_generous_limits = true;
  model.graph = g.finish({actions});
  return model;
}

GraphPair build_loss(const Config& config, const std::optional<Variational>& variational, Weights& weights) {
  prepare_resnet(weights, "backbone", /*folds=*/false);
  graph::Builder v;
  const Value features = backbone_features(v, Scope(v, weights), config);

  // The projection is in the main graph here, so that a frozen ResNet is a whole frozen graph.
  graph::Builder g;
  const Scope w(g, weights);
  const Value images = g.input(kImagesInput, g.variable(config.cameras * config.max_image_tokens), features.cols());
  const Value state = g.input(kStateInput, {1}, config.robot_state_dim);
  const Value actions = g.input(kActionsInput, {config.horizon}, config.action_dim);
  Value latent = zeros(g, 1, latent_dim_of(w));
  std::vector<Value> terms;
  if (variational) {
    const auto [mean, log_variance] = encode_actions(w, weights, state, actions, variational->positions, config);
    const Value is_training = g.input(kIsTrainingInput, {1}, 1);
    latent = (mean + exp(log_variance * 0.5F) * g.input(kNoiseInput, {1}, mean.cols())) * is_training;
    // The divergence is a sum over the latent variable's values, whereas each term of a loss is averaged.
    const double weight = variational->kl_weight * static_cast<double>(mean.cols()) / 2;
    const Value divergence = (mean * mean + exp(log_variance) - log_variance + -1.0F) * is_training;
    terms.push_back((divergence * static_cast<float>(weight)).named("kl_divergence"));
  }
  const Value predicted = predict(w, weights, latent, state, project_features(w, images, width_of(w, config)), config);
  const Value errors = abs(predicted - actions) * g.input(kCountedInput, {config.horizon}, 1);
  terms.insert(terms.begin(), errors.named("absolute_errors"));
  return {v.finish({features}), g.finish(terms), {kImagesInput}};
}

}  // namespace sinew::models::act
