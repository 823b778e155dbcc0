#include "models/blocks/qwen_vision.h"

namespace sinew::models {
namespace {

constexpr float kQwenVisionEpsilon = 1e-6F;

Value qwen_vision_layer(const Scope& w, Value x, const Rotary& rotary) {
  const Value normed = layer_norm(w / "norm1", x, kQwenVisionEpsilon);
  const Value q = linear(w / "attn.q_proj", normed);
  const Value k = linear(w / "attn.k_proj", normed);
  const Value v = linear(w / "attn.v_proj", normed);
  const Index heads = x.cols() / rotary.head_dim();
  const Value queries = rotary(q, {});
  x = x +
      linear(w / "attn.proj", attention(queries, {rotary(k, {})}, {v}, {.heads = heads, .kv_heads = heads}), x.cols());
  const Value hidden = gelu_tanh(linear(w / "mlp.linear_fc1", layer_norm(w / "norm2", x, kQwenVisionEpsilon)));
  return (x + linear(w / "mlp.linear_fc2", hidden, x.cols())).named(w.path());
}

Value merger_mlp(const Scope& w, Value blocks, Index width) {
  return linear(w / "linear_fc2", gelu_erf(linear(w / "linear_fc1", blocks)), width);
}

}  // namespace

void prepare_qwen_vision(Weights& weights, const std::string& path) {
  // The tower takes a still image as a video of equal frames, so its kernel's frames can be summed.
  const std::string embedding = path + ".patch_embed.proj.";
  const Tensor kernel = weights.take(embedding + "weight", {kAny, 3, kAny, kAny, kAny});
  const Dims dims = {kernel.dims()[0], 3, kernel.dims()[3], kernel.dims()[4]};
  const Index frames = kernel.dims()[2];
  const auto place_of = [frames, pixels = dims[2] * dims[3]](Index i) {
    return i / (frames * pixels) * pixels + i % pixels;
  };
  const auto sum_frames = [=] {
    const std::vector<float> values = kernel.floats();
    std::vector<float> sums(count_of(dims));
    for (Index i = 0; i < std::ssize(values); ++i) sums[place_of(i)] += values[i];
    return Tensor(dims, sums);
  };
  const auto share_out = [=](std::span<const float> trained, std::span<float> values) {
    const std::vector<float> before = sum_frames().floats();
    for (Index i = 0; i < std::ssize(values); ++i) {
      values[i] += (trained[place_of(i)] - before[place_of(i)]) / static_cast<float>(frames);
    }
  };
  weights.derive(embedding + "still", {embedding + "weight", share_out, frames},
                 Tensor::deferred(DType::f32, dims, sum_frames, [kernel] { return "still " + kernel.fingerprint(); }));

  for (Index i = 0, depth = weights.count_layers(path + ".blocks"); i < depth; ++i) {
    for (const auto& [kind, shape] : {std::pair("weight", Dims{3 * dims[0], dims[0]}), {"bias", {3 * dims[0]}}}) {
      const auto part = [&, own = kind](const char* name) {
        return fmt::format("{}.blocks.{}.attn.{}.{}", path, i, name, own);
      };
      weights.split(part("qkv"), shape, {part("q_proj"), part("k_proj"), part("v_proj")});
    }
  }
}

std::vector<Value> qwen_vision(const Scope& w, const QwenPatches& patches, const std::vector<Index>& deepstack_layers,
                               Index token_width) {
  const Value kernel = w.weight("patch_embed.proj.still", {kAny, 3, kAny, kAny});
  const Index width = kernel.rows().fixed;
  Value x = graph::linear(patches.pixels, kernel, w.weight("patch_embed.proj.bias", {width}))
                .named((w / "patch_embed").path());
  const Value table = w.weight("pos_embed.weight", {kAny, width});
  for (Index i = 0; i < std::ssize(patches.table_rows); ++i) {
    x = x + gather(table, patches.table_rows[i]) * columns(patches.table_weights, i, 1);
  }

  std::vector<Value> features(1);
  for (Index i = 0, depth = (w / "blocks").count_layers(); i < depth; ++i) {
    x = qwen_vision_layer(w / "blocks" / i, x, patches.rotary);
    const auto listed = std::ranges::find(deepstack_layers, i);
    if (listed == deepstack_layers.end()) continue;
    // These mergers normalise after joining a block's patches, and the last one normalises before.
    const Scope merger = w / "deepstack_merger_list" / (listed - deepstack_layers.begin());
    features.push_back(merger_mlp(
        merger, layer_norm(merger / "norm", flatten(x, kQwenBlockPatches), kQwenVisionEpsilon), token_width));
  }
  features[0] = merger_mlp(
      w / "merger", flatten(layer_norm(w / "merger.norm", x, kQwenVisionEpsilon), kQwenBlockPatches), token_width);
  return features;
}

}  // namespace sinew::models
