// Times the products and attention of π0.5 and GR00T, one shape at a time, against the measured FMA peak. For tuning.
// Usage: layer_bench [PART OF A NAME]
#include <fmt/format.h>

#include <chrono>
#include <functional>

#include "backends/cpu/backend.h"
#include "graph/builder.h"
#include "graph/passes/passes.h"
#include "policy/noise.h"

namespace sinew {
namespace {

using graph::Builder;
using graph::Value;

struct Layer {
  std::string name;
  Index rows;
  Index cols;
  Index uses;    ///< In one call of the policy.
  Index copies;  ///< Run in turn, so that the weights come from memory as they do in the model.
  std::function<Value(Builder&, Value)> build;
};

Value weight(Builder& g, Index outputs, Index inputs) {
  const std::vector<float> pattern = gaussian_noise(1, 4099);
  std::vector<std::uint16_t> values(outputs * inputs);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = std::bit_cast<std::uint32_t>(pattern[i % pattern.size()] / 64) >> 16;
  }
  return g.constant({DType::bf16, {outputs, inputs}, std::as_bytes(std::span(values))});
}

Layer product(const char* name, Index rows, Index inputs, Index outputs, Index uses, bool gated = false) {
  const Index copies = ceil_div(48'000'000, inputs * outputs * (gated ? 2 : 1));
  return {name, rows, inputs, uses, copies, [=](Builder& g, Value x) {
            const Value y = linear(x, weight(g, outputs, inputs));
            if (!gated) return y;
            const Value up = linear(x, weight(g, outputs, inputs));
            return gelu_tanh(y) * up;
          }};
}

Layer attend(const char* name, Index rows, Index keys, Index cols, graph::AttentionLayout layout, Index uses) {
  const Index kv_cols = cols / layout.heads * layout.kv_heads;
  return {name, rows, cols, uses, 16, [=](Builder& g, Value x) {
            const Value k = g.constant({{keys, kv_cols}, gaussian_noise(2, keys * kv_cols)});
            return attention(x, {k}, {g.constant({{keys, kv_cols}, gaussian_noise(3, keys * kv_cols)})}, layout);
          }};
}

/// The seconds and the operations of one use.
std::pair<double, double> measure(const Layer& layer, cpu::Backend& backend) {
  const std::vector<float> data = gaussian_noise(4, layer.rows * layer.cols);
  std::vector<float> corner(layer.rows);
  Builder g;
  std::vector<Value> outputs;
  graph::Sample sample{.inputs = {data.data()}};
  Value x = g.input("x", {layer.rows}, layer.cols);
  for (Index copy = 0; copy < layer.copies; ++copy) {
    outputs.push_back(columns(layer.build(g, x), 0, 1));
    sample.outputs.push_back(corner.data());
    if (copy + 1 < layer.copies) x = x + 0.0F;  // Or the copies would be fused as siblings.
  }
  graph::Graph graph = g.finish(outputs);
  run_passes(graph, backend, {});
  const auto plan = backend.compile(graph, 1, {});

  using Clock = std::chrono::steady_clock;
  std::vector<double> seconds;
  for (const auto end = Clock::now() + std::chrono::seconds(1); Clock::now() < end || seconds.size() < 5;) {
    const auto start = Clock::now();
    plan->run({&sample, 1});
    seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::ranges::sort(seconds);
  const auto copies = static_cast<double>(layer.copies);
  return {seconds[seconds.size() / 2] / copies, count_flops(graph, {}) / copies};
}

void run(std::string_view filter) {
  const std::vector<Layer> layers = {
      product("vision qkv", 512, 1152, 3456, 27),
      product("vision out", 512, 1152, 1152, 27),
      product("vision fc1", 512, 1152, 4304, 27),
      product("vision fc2", 512, 4304, 1152, 27),
      attend("vision attention", 512, 512, 1152, {.heads = 16, .kv_heads = 16, .window = {256}}, 27),
      product("prefix qkv", 572, 2048, 2560, 17),
      product("prefix out", 572, 2048, 2048, 17),
      product("prefix gate, up", 572, 2048, 16384, 17, true),
      product("prefix down", 572, 16384, 2048, 17),
      attend("prefix attention", 572, 572, 2048, {.heads = 8}, 17),
      product("expert qkv", 50, 1024, 2560, 180),
      product("expert out", 50, 2048, 1024, 180),
      product("expert gate, up", 50, 1024, 4096, 180, true),
      product("expert down", 50, 4096, 1024, 180),
      attend("expert attention", 50, 622, 2048, {.heads = 8}, 180),
      product("groot vision qkv", 324, 1152, 3456, 27),
      product("groot vision fc2", 324, 4304, 1152, 27),
      attend("groot vision attention", 324, 324, 1152, {.heads = 16, .kv_heads = 16}, 27),
      product("groot qwen gate, up", 116, 2048, 6144, 16, true),
      product("groot qwen down", 116, 6144, 2048, 16),
      product("groot dit out", 51, 1536, 1536, 384),
      product("groot dit up", 51, 1536, 6144, 128),
      product("groot dit down", 51, 6144, 1536, 128),
      attend("groot dit attention", 51, 51, 1536, {.heads = 32, .kv_heads = 32}, 128),
  };
  cpu::Backend backend(0, "");
  const double peak = std::max(backend.measure_peak_flops(), backend.measure_peak_flops());
  fmt::print("{}, {} threads, peak {:.1f} GFLOP/s\n{:<24}{:>10}{:>10}{:>12}\n", backend.simd(), backend.threads(),
             peak / 1e9, "layer", "ms", "of peak", "ms a call");
  for (const Layer& layer : layers) {
    if (layer.name.find(filter) == std::string::npos) continue;
    const auto [seconds, flops] = measure(layer, backend);
    fmt::print("{:<24}{:>10.2f}{:>9.0f}%{:>12.0f}\n", layer.name, seconds * 1e3, 100 * flops / seconds / peak,
               seconds * 1e3 * static_cast<double>(layer.uses));
  }
}

}  // namespace
}  // namespace sinew

int main(int argc, char** argv) {
  try {
    sinew::run(argc > 1 ? argv[1] : "");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
