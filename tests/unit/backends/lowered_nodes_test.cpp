// Tests attention and convolutions in the lower precisions against float64, on every instruction set.
#include <gtest/gtest.h>

#include <bit>

#include "backends/cpu/backend.h"
#include "graph/passes/passes.h"
#include "graph/precision.h"
#include "oracles/oracle.h"
#include "support/graphs.h"
#include "support/kernel_sets.h"

namespace sinew::testing {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

class LoweredNodes : public ::testing::TestWithParam<int> {
 protected:
  using Matrices = std::vector<std::vector<float>>;

  Value input(Length rows, Index cols, float deviation = 1) {
    const Value value = g.input("x", rows, cols);
    inputs.push_back(random.normal(g.graph().max_rows(value.id) * cols, deviation));
    return value;
  }

  std::unique_ptr<Plan> compile(cpu::Backend& backend, Precision precision, Index batch) const {
    Graph lowered = graph;
    lower_precision(lowered, {precision, {"layer"}});
    for (Node& node : lowered.nodes) {
      if (auto* mix = std::get_if<op::Mix>(&node.op)) mix->precision = precision;
    }
    run_passes(lowered, backend, {});
    return backend.compile(lowered, batch, {});
  }

  Matrices empty_outputs() const {
    Matrices outputs;
    for (const ValueId id : graph.outputs) outputs.emplace_back(graph.max_rows(id) * graph.shape(id).cols);
    return outputs;
  }

  static Sample sample_of(const Counts& counts, const Matrices& given, Matrices& outputs) {
    Sample sample{counts};
    for (const std::vector<float>& values : given) sample.inputs.push_back(values.data());
    for (std::vector<float>& values : outputs) sample.outputs.push_back(values.data());
    return sample;
  }

  /// Returns the outputs of the batch's last sample. The samples before it have fewer rows, and other values.
  Matrices run(Precision precision, const cpu::Kernels& kernels, int threads = 2, Index batch = 1) const {
    cpu::Backend backend(threads, kernels);
    Matrices outputs = empty_outputs();
    Matrices other_outputs = outputs;
    Matrices other_inputs = inputs;
    for (std::vector<float>& values : other_inputs) std::ranges::reverse(values);
    Sample other = sample_of(graph.limits, other_inputs, other_outputs);
    for (Index& count : other.counts) count = ceil_div(count, 3);
    const auto plan = compile(backend, precision, batch);
    std::vector<Sample> samples(batch, other);
    plan->run(samples);  // Nothing may be left over from an earlier call.
    samples.back() = sample_of(graph.limits, inputs, outputs);
    plan->run(samples);
    return outputs;
  }

  /// Every output's relative L2 error must be below `most`, and not depend on the threads or the batch.
  void expect_error(Precision precision, double most) const {
    std::vector<Table> tables(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Index cols = graph.shape(graph.inputs[i]).cols;
      for (auto row = inputs[i].begin(); row != inputs[i].end(); row += cols) tables[i].emplace_back(row, row + cols);
      if (graph.shape(graph.inputs[i]).dtype != DType::i32) continue;
      for (std::vector<double>& row : tables[i]) {
        for (double& value : row) value = std::bit_cast<std::int32_t>(static_cast<float>(value));
      }
    }
    const std::vector<Table> expected = evaluate(graph, graph.limits, tables);
    for (const cpu::Kernels& kernels : tested_kernels()) {
      const Matrices actual = run(precision, kernels, 1);
      for (std::size_t i = 0; i < actual.size(); ++i) {
        double error = 0;
        double energy = 0;
        auto value = actual[i].begin();
        for (const std::vector<double>& row : expected[i]) {
          for (const double exact : row) {
            error += std::pow(*value++ - exact, 2);
            energy += exact * exact;
          }
        }
        EXPECT_LT(std::sqrt(error / energy), most) << kernels.name << ", output " << i;
      }
      EXPECT_TRUE(actual == run(precision, kernels, 3, 2)) << kernels.name;
    }
  }

  /// The inputs are made exact in bf16, which leaves the rounding of the weights. That is at most 2^-8, or 0.39%.
  void expect_attention_error() {
    for (std::vector<float>& values : inputs) std::ranges::transform(values, values.begin(), round_to_bf16);
    expect_error(Precision::int8, 0.004);
  }

  void expect_a_bad_value_to_show(Precision precision) {
    for (std::vector<float>& values : inputs) {
      const float kept = std::exchange(values[0], GetParam() % 2 == 0 ? NAN : INFINITY);
      for (const cpu::Kernels& kernels : tested_kernels()) {
        EXPECT_FALSE(std::ranges::all_of(run(precision, kernels)[0], [](float value) { return std::isfinite(value); }))
            << kernels.name;
      }
      values[0] = kept;
    }
  }

  void build_self_attention(Index tokens, Index head_dim, float deviation = 1) {
    const Value q = input(g.variable(tokens), 2 * head_dim, deviation);
    const Value k = input(q.rows(), head_dim);
    const Value v = input(q.rows(), head_dim);
    graph = g.finish({attention(q, {k}, {v}, {2, 1}), attention(q, {k}, {v}, {2, 1, true})});
  }

  Random random{static_cast<std::uint64_t>(GetParam())};
  Builder g;
  Graph graph;
  Matrices inputs;
};

INSTANTIATE_TEST_SUITE_P(Seeds, LoweredNodes, ::testing::Range(0, 5));

TEST_P(LoweredNodes, AttentionErrsAsMuchAsItsRounding) {
  const bool is_long = GetParam() == 0;
  build_self_attention(is_long ? 401 : random.between(5, 70), is_long ? 3 : random.between(1, 130), 2);
  expect_attention_error();
}

TEST_P(LoweredNodes, AttentionDoesNotOverflowWhenAllTermsHaveOneSign) {
  build_self_attention(random.between(60, 90), GetParam() % 2 == 0 ? 1 : 64);
  // The queries and the keys are parallel, every key has the same weight, and each value is all in one column.
  for (std::vector<float>& values : inputs) std::ranges::fill(values, GetParam() < 2 ? 1e6F : -1e-6F);
  expect_attention_error();
}

TEST_P(LoweredNodes, AttentionSurvivesAHugeValueAndZeros) {
  const Index head_dim = random.between(16, 40);
  build_self_attention(random.between(40, 70), head_dim);
  std::for_each_n(inputs[2].end() - head_dim, head_dim, [](float& value) { value *= 1e4F; });
  for (std::vector<float>& values : inputs) std::fill_n(values.begin(), head_dim, 0.0F);
  expect_attention_error();
}

TEST_P(LoweredNodes, AttentionShowsWhatIsNotFinite) {
  build_self_attention(random.between(20, 40), random.between(1, 40));
  expect_a_bad_value_to_show(Precision::int8);
}

/// Rows are padded to whole vectors, and the padding lies where a longer call has left its values.
TEST_P(LoweredNodes, AttentionKeepsNothingOfAnEarlierCall) {
  build_self_attention(40, random.between(1, 40));
  Matrices broken = inputs;
  for (std::vector<float>& values : broken) std::ranges::fill(values, NAN);
  Counts fewer = graph.limits;
  fewer[0] = 7 * GetParam() + 1;
  for (const cpu::Kernels& kernels : tested_kernels()) {
    for (const Precision precision : {Precision::f32, Precision::int8}) {
      cpu::Backend backend(1, kernels);
      const auto plan = compile(backend, precision, 1);
      const auto call = [&](const Counts& counts, const Matrices& given) {
        Matrices outputs = empty_outputs();
        plan->run(std::vector{sample_of(counts, given, outputs)});
        return outputs;
      };
      const Matrices first = call(fewer, inputs);
      call(graph.limits, broken);
      EXPECT_TRUE(call(fewer, inputs) == first) << kernels.name;
    }
  }
}

TEST_P(LoweredNodes, StepsThatShareAPrefixSeeTheirOwnKeys) {
  const Index head_dim = random.between(8, 20);
  const Index kv_heads = GetParam() % 2 == 0 ? 1 : 4;
  const Length prefix = g.variable(random.between(33, 100));
  const Value keys = input(prefix, kv_heads * head_dim);
  const Value values = input(prefix, keys.cols());
  const Length rows{random.between(5, 40)};
  std::vector<Value> results;
  for (int step = 0; step < 3; ++step) {
    const Value q = input(rows, 2 * keys.cols());
    const Value own = input(rows, keys.cols());
    // The last step has the same keys as the others, but not the same values.
    const Value seen = step == 2 ? values * 2 : values;
    results.push_back(attention(q, {keys, own}, {seen, -own}, {2 * kv_heads, kv_heads}));
    results.push_back(attention(q, {keys}, {seen}, {2 * kv_heads, kv_heads}));
  }
  graph = g.finish(results);
  expect_attention_error();
  expect_error(Precision::f32, 1e-6);
}

TEST_P(LoweredNodes, AConvolutionErrsAsMuchAsItsRounding) {
  const Sliding window{.side = GetParam() == 4 ? 1 : 3,
                       .stride = random.between(1, 2),
                       .dilation = random.between(1, 2),
                       .alignment = 4};
  const std::vector size = {static_cast<std::int32_t>(random.between(5, 12)),
                            static_cast<std::int32_t>(random.between(5, 12))};
  const Index channels = std::array{64, 192, 32, 5, 70}[GetParam()];
  const Value map = input({round_up(size[0], window.alignment) * round_up(size[1], window.alignment)}, channels);
  // As after a ReLU, the pixels share a mean. Those in the upper half are much brighter than the others.
  for (float& value : inputs[0]) value = std::abs(value) * (&value < &inputs[0][inputs[0].size() / 2] ? 5 : 1);
  const Value windows = unfold(map, g.constant({DType::i32, {2}, std::as_bytes(std::span(size))}), window);
  const Index outputs = random.between(20, 40);
  const Tensor weights({outputs, windows.cols()}, random.normal(outputs * windows.cols()));
  graph = g.finish({linear(windows, g.constant(weights).named("layer.weight"))});
  // The limits are those of a linear layer.
  expect_error(Precision::int8, 0.02);
  expect_error(Precision::bf16, 0.004);
  expect_a_bad_value_to_show(Precision::int8);
}

TEST_P(LoweredNodes, AConvolutionByWinogradsMethodErrsAsMuchAsItsRounding) {
  // An alignment of 1 allows odd sizes, whose last squares are cut off.
  const Sliding window{.side = 3, .alignment = 1};
  const std::vector size = {static_cast<std::int32_t>(random.between(3, 15)),
                            static_cast<std::int32_t>(random.between(3, 15))};
  const Value map = input({Index{size[0]} * size[1]}, std::array{64, 128, 70, 65, 400}[GetParam()]);
  for (float& value : inputs[0]) value = std::abs(value);
  const Value windows = unfold(map, g.constant({DType::i32, {2}, std::as_bytes(std::span(size))}), window);
  const Index outputs = random.between(20, 80);
  const Tensor weights({outputs, windows.cols()}, random.normal(outputs * windows.cols()));
  graph = g.finish({linear(windows, g.constant(weights).named("layer.weight"))});
  expect_error(Precision::bf16, 0.004);
  expect_a_bad_value_to_show(Precision::bf16);
  expect_error(Precision::int8, 0.02);
  expect_a_bad_value_to_show(Precision::int8);
}

TEST_P(LoweredNodes, AConvolutionAddsItsResidualBeforeTheActivation) {
  const std::vector size = {static_cast<std::int32_t>(random.between(3, 9)),
                            static_cast<std::int32_t>(random.between(3, 9))};
  const Value map = input({Index{size[0]} * size[1]}, std::array{64, 70, 128, 32, 64}[GetParam()]);
  for (float& value : inputs[0]) value = std::abs(value);
  const Value residual = input(map.rows(), random.between(60, 140));
  const Value windows = unfold(map, g.constant({DType::i32, {2}, std::as_bytes(std::span(size))}),
                               {.side = GetParam() == 4 ? 1 : 3, .alignment = 1});
  const float deviation = 1 / std::sqrt(static_cast<float>(windows.cols()));
  const Tensor weights({residual.cols(), windows.cols()}, random.normal(residual.cols() * windows.cols(), deviation));
  const Value bias = random_constant(g, random, 1, residual.cols());
  graph = g.finish({relu(linear(windows, g.constant(weights).named("layer.weight"), bias) + residual)});
  expect_error(Precision::f32, 1e-6);
  expect_error(Precision::bf16, 0.004);
  expect_error(Precision::int8, 0.02);
  expect_a_bad_value_to_show(Precision::int8);
}

TEST_P(LoweredNodes, AConvolutionBalancesHugeChannelsThatHaveTinyWeights) {
  const Index channels = std::array{64, 128, 192, 320, 64}[GetParam()];
  const Value map = input({25}, channels);
  const std::vector<std::int32_t> size = {5, 5};
  const Value windows =
      unfold(map, g.constant({DType::i32, {2}, std::as_bytes(std::span(size))}), {.side = 3, .alignment = 1});
  std::vector<float> weights = random.normal(24 * windows.cols());
  for (Index i = GetParam(); i < std::ssize(inputs[0]); i += 16) inputs[0][i] *= 1000;
  for (Index i = GetParam(); i < std::ssize(weights); i += 16) weights[i] /= 1000;
  graph = g.finish({linear(windows, g.constant(Tensor({24, windows.cols()}, weights)).named("layer.weight"))});
  expect_error(Precision::int8, 0.02);
}

TEST_P(LoweredNodes, AConvolutionsIntegerSumsDoNotOverflow) {
  // A sum is largest if the weights are a copy of the window.
  const Index channels = std::array{64, 128, 256, 512, 200}[GetParam()];
  const Value map = input({9}, channels, GetParam() % 2 == 0 ? 1e6F : 1e-6F);
  const std::vector<std::int32_t> size = {3, 3};
  const Value windows =
      unfold(map, g.constant({DType::i32, {2}, std::as_bytes(std::span(size))}), {.side = 3, .alignment = 1});
  graph = g.finish({linear(windows, g.constant(Tensor({1, windows.cols()}, inputs[0])).named("layer.weight"))});
  expect_error(Precision::int8, 0.02);
}

TEST_P(LoweredNodes, AConvolutionTakesImagesOfDifferentShapesInOneBatch) {
  // The batch's other sample has its inputs reversed, so its height is this one's width.
  const Index height = random.between(2, 6);
  const Index width = height + random.between(1, 6);
  const Value map = input({height * width}, 64);
  const Value size = g.input("size", {1}, 2, DType::i32);
  inputs.push_back({std::bit_cast<float>(static_cast<std::int32_t>(height)),
                    std::bit_cast<float>(static_cast<std::int32_t>(width))});
  const Value windows = unfold(map, size, {.side = 3, .alignment = 1});
  const Tensor weights({32, windows.cols()}, random.normal(32 * windows.cols()));
  graph = g.finish({linear(windows, g.constant(weights).named("layer.weight"))});
  expect_error(Precision::f32, 1e-6);
  // Pixels with no mean are a bad case for Winograd's method. Along each of the two axes, it sums products with a total
  // variance of 5 into a result with a variance of 3, so the rounding error is 5/3 of a linear layer's.
  expect_error(Precision::bf16, 0.004 * 5 / 3);
}

}  // namespace
}  // namespace sinew::testing
