#include "models/blocks/dit.h"

#include <cmath>

namespace sinew::models {
namespace {

constexpr graph::op::Norm kBlockNorm{graph::NormKind::layer, 1e-5F};
constexpr graph::op::Norm kFinalNorm{graph::NormKind::layer, 1e-6F};

Value embed_time(const Scope& w, Value time, Index width) {
  constexpr Index kHalf = 128;
  const Value code = time_code(time, kHalf, kHalf - 1);
  const Value cosines = columns(code, kHalf, kHalf);
  const Value cosines_first = graph::join_columns({cosines, columns(code, 0, kHalf)});
  return linear(w / "linear_2", silu(linear(w / "linear_1", cosines_first)), width);
}

Value attend(const Scope& w, Value x, Value context, Index heads, BlockDropout rates) {
  const Value q = linear(w / "to_q", x, x.cols());
  const Value k = linear(w / "to_k", context, x.cols());
  const Value v = linear(w / "to_v", context, x.cols());
  x = linear(w / "to_out.0", attention(q, {k}, {v}, {.heads = heads, .kv_heads = heads}), x.cols());
  return dropout(dropout(x, rates.rate), rates.final_rate);
}

Value feed_forward(const Scope& w, Value x, BlockDropout rates) {
  const Value hidden = dropout(gelu_tanh(linear(w / "net.0.proj", x)), rates.rate);
  return dropout(linear(w / "net.2", hidden, x.cols()), rates.final_rate);
}

Value block(const Scope& w, Value x, Value condition, Value context, Index heads, Value ones, BlockDropout rates) {
  const Index width = x.cols();
  const Value modulation = linear(w / "norm1.linear", condition, 2 * width);
  const Value scale = columns(modulation, 0, width) + 1;
  const Value normed = norm(x, kBlockNorm, scale, columns(modulation, width, width));
  x = x + attend(w / "attn1", normed, context ? context : normed, heads, rates);
  return (x + feed_forward(w / "ff", norm(x, kBlockNorm, ones), rates)).named(w.path());
}

}  // namespace

Value time_code(Value time, Index count, Index steps) {
  std::vector<double> frequencies(count);
  for (Index i = 0; i < count; ++i) {
    frequencies[i] = std::pow(10'000, -static_cast<double>(i) / static_cast<double>(steps));
  }
  return sinusoid(time, std::move(frequencies));
}

Value self_attention_transformer(const Scope& w, Value x, Index heads, BlockDropout rates) {
  const Scope blocks = w / "transformer_blocks";
  if (x.cols() % heads != 0) {
    (blocks / 0)
        .refuse("norm1.weight",
                fmt::format("is {} wide, which is not divisible by the {} attention heads", x.cols(), heads));
  }
  for (Index i = 0, depth = blocks.count_layers(); i < depth; ++i) {
    const Scope own = blocks / i;
    const Value normed = layer_norm(own / "norm1", x, kBlockNorm.epsilon);
    x = x + attend(own / "attn1", normed, normed, heads, rates);
    x = (x + feed_forward(own / "ff", layer_norm(own / "norm3", x, kBlockNorm.epsilon), rates)).named(own.path());
  }
  return x;
}

Value dit(const Scope& w, Value x, Value time, const std::vector<Value>& contexts, Index heads, BlockDropout rates) {
  const Index width = x.cols();
  const Value condition = silu(embed_time(w / "timestep_encoder.timestep_embedder", time, width));
  const Value ones = x.builder->constant({{width}, std::vector<float>(width, 1)});
  for (Index i = 0; i < std::ssize(contexts); ++i) {
    x = block(w / "transformer_blocks" / i, x, condition, contexts[i], heads, ones, rates);
  }
  // Unlike in the blocks, the shift comes before the scale here.
  const Value modulation = linear(w / "proj_out_1", condition, 2 * width);
  const Value shift = columns(modulation, 0, width);
  return linear(w / "proj_out_2", norm(x, kFinalNorm, columns(modulation, width, width) + 1, shift));
}

}  // namespace sinew::models
