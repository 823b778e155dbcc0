#include <gtest/gtest.h>

#include <limits>

#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/kernels.h"
#include "base/text.h"
#include "graph/passes/passes.h"
#include "support/graphs.h"

namespace sinew::testing {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

/// Checks the graph against the oracle, both as written and after fusion.
void expect_right(const Graph& graph, Random& random) {
  expect_matches_oracle(graph, random, pass_names());
  expect_matches_oracle(graph, random);
}

class CpuKernels : public ::testing::TestWithParam<int> {
 protected:
  Random random{static_cast<std::uint64_t>(GetParam())};
  Builder g;
};

INSTANTIATE_TEST_SUITE_P(Seeds, CpuKernels, ::testing::Range(0, 12));

TEST_P(CpuKernels, Linear) {
  // One axis at a time is made long enough to span several blocks.
  const auto size = [&](int axis) { return GetParam() % 4 == axis ? random.between(300, 620) : random.between(1, 40); };
  const Value x = g.input("x", g.variable(size(0)), size(1));
  const Index outputs = size(2);
  const Value other = x * 0.5F;
  const Value gate = random_linear(random, other, outputs);
  const Value up = random_linear(random, other, outputs);
  expect_right(g.finish({random_linear(random, x, outputs), random_linear(random, x, random.between(1, 40)),
                         gelu_tanh(gate) * up, silu(random_linear(random, x + 1, outputs))}),
               random);
}

TEST_P(CpuKernels, AttentionOverSegments) {
  const bool many_keys = GetParam() % 4 == 0;
  const Index kv_heads = random.between(1, 2);
  const AttentionLayout layout{kv_heads * random.between(1, 4), kv_heads};
  const Index head_dim = GetParam() % 4 == 1 ? random.between(257, 300) : random.between(1, 40);
  const Value q = g.input("q", g.variable(many_keys ? 3 : 30), layout.heads * head_dim);
  std::vector<Value> keys;
  std::vector<Value> values;
  for (const Length rows : {g.variable(many_keys ? 530 : 20), Length{1}, q.rows()}) {
    keys.push_back(g.input("k", rows, kv_heads * head_dim));
    values.push_back(g.input("v", rows, kv_heads * head_dim));
  }
  expect_right(g.finish({attention(q * 3, keys, values, layout)}), random);
}

TEST_P(CpuKernels, SelfAttentionCausalOrNot) {
  const Index kv_heads = random.between(1, 3);
  const Index heads = kv_heads * random.between(1, 3);
  const Index head_dim = random.between(1, 12);
  const Value q = g.input("q", g.variable(random.between(1, 70)), heads * head_dim);
  const Value k = g.input("k", q.rows(), kv_heads * head_dim);
  const Value v = g.input("v", q.rows(), k.cols());
  expect_right(g.finish({attention(q, {k}, {v}, {heads, kv_heads}), attention(q, {k}, {v}, {heads, kv_heads, true})}),
               random);
}

TEST_P(CpuKernels, CausalAttentionAfterAPrefix) {
  const Index head_dim = random.between(1, 12);
  const Value q = g.input("q", {random.between(1, 60)}, 6 * head_dim);
  std::vector<Value> keys;
  std::vector<Value> values;
  for (const Length rows : {g.variable(70), Length{1}, q.rows()}) {
    keys.push_back(g.input("k", rows, 2 * head_dim));
    values.push_back(g.input("v", rows, 2 * head_dim));
  }
  expect_right(g.finish({attention(q, keys, values, {6, 2, true})}), random);
}

TEST_P(CpuKernels, ConvolutionAndPooling) {
  const Sliding window{.side = 2 * random.between(0, 3) + 1,
                       .stride = random.between(1, 2),
                       .dilation = random.between(1, 2),
                       .scale = random.between(1, 2),
                       .alignment = 8};
  const std::vector size = {static_cast<std::int32_t>(random.between(1, 19)),
                            static_cast<std::int32_t>(random.between(1, 19))};
  // Multiples of 8 are packed without a copy in between.
  const Index channels = GetParam() % 2 == 0 ? 8 * random.between(1, 3) : random.between(1, 20);
  const Index pixels = round_up(size[0], window.alignment) * round_up(size[1], window.alignment);
  const Value map = g.input("map", {pixels / (window.scale * window.scale)}, channels);
  const Value image = g.constant({DType::i32, {2}, std::as_bytes(std::span(size))});
  const Sliding pooling{3, 2, 1, window.scale, window.alignment};
  expect_right(g.finish({relu(random_linear(random, unfold(map, image, window), random.between(1, 40))),
                         max_pool(relu(map), image, pooling), flatten(map, 4)}),
               random);
}

TEST_P(CpuKernels, ConvolutionByWinogradsMethod) {
  // An alignment of 1 allows odd sizes, whose last squares are cut off.
  const Sliding window{.side = 3, .alignment = GetParam() % 2 == 0 ? 1 : 4};
  const bool is_wide = GetParam() % 4 == 1;
  const std::vector size = {static_cast<std::int32_t>(random.between(1, is_wide ? 4 : 15)),
                            static_cast<std::int32_t>(random.between(1, is_wide ? 4 : 15))};
  const Index pixels = round_up(size[0], window.alignment) * round_up(size[1], window.alignment);
  const Value map = g.input("map", {pixels}, is_wide ? random.between(257, 270) : random.between(16, 24));
  const Value windows = unfold(map, g.constant({DType::i32, {2}, std::as_bytes(std::span(size))}), window);
  const Value result = random_linear(random, windows, GetParam() % 4 == 3 ? random.between(65, 80) : 9);
  expect_right(g.finish({GetParam() % 3 == 0 ? result : relu(result)}), random);
}

TEST_P(CpuKernels, RearrangedRowsAndNormsOfHeads) {
  const Index head_dim = random.between(2, 40);
  const Length run = g.variable(9) + Length{2};
  const Value x = g.input("x", run * 4, head_dim * random.between(1, 3));
  const Value sum = x + g.input("repeated", run, x.cols());
  const Value scale = random_constant(g, random, 1, head_dim);
  expect_right(g.finish({norm(sum, {NormKind::rms, 1e-6F}, scale), interleave(x, 4), slice_rows(x, 1, 9),
                         gather(x, g.positions(run, run)), relu(x), gelu_erf(x * 3), relu(random_linear(random, x, 21)),
                         gelu_erf(random_linear(random, x + 1, 21))}),
               random);
}

TEST_P(CpuKernels, RowwiseNodes) {
  const Index head_dim = 2 * random.between(1, 40);
  const Index cols = head_dim * random.between(1, 3);
  const Length before = g.variable(9);
  const Value x = g.input("x", g.variable(60) * 3, cols);
  const Value per_sample = g.input("per sample", {1}, cols);
  const Value per_token = g.input("per token", x.rows(), cols);
  const Value every_third = random_constant(g, random, 3, cols);
  const Value angles = gather(random_constant(g, random, 189, head_dim), g.positions(before, x.rows()));
  const Value time = columns(x, cols - 1, 1);
  expect_right(g.finish({norm(x + per_token * per_sample, {NormKind::rms, 1e-6F}, per_token),
                         norm(x + every_third, {NormKind::layer, 1e-2F}, per_sample, every_third),
                         rope(x, angles, angles + 1), gelu_tanh(x * 30), silu(x * 60), sinusoid(time, {0.1, 1, 1570}),
                         join_rows({per_sample, x, every_third}), join_columns({time, per_sample, every_third})}),
               random);
}

/// If a kernel dropped a NaN, the result would be a plausible but wrong action.
TEST(CpuKernelLimits, NaNAndOverflowAlwaysShow) {
  constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
  for (const cpu::Kernels& kernels : cpu::supported_kernels()) {
    for (Index at = 0; at < 37; ++at) {
      std::vector<float> x(37, 1);
      const std::vector<float> ones = x;
      std::vector<float> out(x.size());
      x[at] = kNaN;
      EXPECT_TRUE(std::isnan(kernels.exponentiate(x.data(), 37, out.data()))) << kernels.name << at;
      for (const Activation activation :
           {Activation::gelu_tanh, Activation::gelu_erf, Activation::silu, Activation::relu}) {
        kernels.activate(activation, x.data(), 37, out.data());
        EXPECT_TRUE(std::isnan(out[at])) << kernels.name << at;
      }
      x[at] = 1e30F;
      kernels.norm({NormKind::rms, 1e-6F}, x.data(), ones.data(), nullptr, 37, out.data());
      EXPECT_FALSE(std::isfinite(out[0])) << kernels.name << at;
    }
  }
}

TEST(CpuKernelLimits, TheExponentialIsAsExactAsFloat32) {
  std::vector<float> x(6400);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = -0.01F * static_cast<float>(i);
  for (const cpu::Kernels& kernels : cpu::supported_kernels()) {
    std::vector<float> out(x.size());
    kernels.exponentiate(x.data(), std::ssize(x), out.data());
    for (std::size_t i = 0; i < x.size(); ++i) ASSERT_NEAR(out[i] / std::exp(double{x[i]}), 1, 3e-7) << kernels.name;
  }
}

/// Without this check, a run under emulation could pass without testing the intended instruction sets.
TEST(CpuKernelSets, AllThatAnEmulatorHasAreOffered) {
  const std::string expected = environment("SINEW_EXPECTED_SIMD");
  if (expected.empty()) GTEST_SKIP() << "not under emulation";
  std::string offered;
  for (const cpu::Kernels& kernels : cpu::supported_kernels()) {
    offered.append(offered.empty() ? "" : ",").append(kernels.name);
  }
  EXPECT_EQ(offered, expected);
}

TEST(CpuPlan, RefusesCountsAndBatchesPastItsLimits) {
  Builder g;
  const Graph graph = g.finish({g.input("x", g.variable(2), 1) + 1});
  const auto plan = cpu::Backend(1, "").compile(graph, 1, {});
  std::vector<float> data(3);
  for (const Index count : {0, 3}) {
    const Sample sample{{count}, {data.data()}, {data.data()}};
    EXPECT_THROW(plan->run({&sample, 1}), std::logic_error);
  }
  EXPECT_THROW(plan->run(std::vector<Sample>(2, {{1}, {data.data()}, {data.data()}})), std::logic_error);
}

}  // namespace
}  // namespace sinew::testing
