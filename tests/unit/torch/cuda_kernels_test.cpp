// Runs the CUDA kernels on the host, and compares them with the float64 oracle.
#include <gtest/gtest.h>

#include <list>

#include "graph/builder.h"
#include "torch/cuda_operand.h"

namespace sinew::testing {
namespace {

using cuda::Type;
using graph::Value;

class CudaKernels : public ::testing::TestWithParam<int> {
 protected:
  /// Adds an input to the graph, and returns it with its matrix of random values.
  std::pair<Value, cuda::Matrix> input(const Operand::Form& form) {
    const Operand& operand = inputs.emplace_back(random, form, is_aligned());
    return {g.input("", {form.rows}, form.cols), operand.matrix};
  }

  std::pair<Value, cuda::Matrix> input(int cols, bool repeats = false) {
    return input({.rows = rows, .cols = cols, .type = any_type(), .repeats = repeats});
  }

  std::pair<Value, cuda::Matrix> optional_input(int cols, bool is_there) {
    return is_there ? input(cols, true) : std::pair(Value(), cuda::Matrix());
  }

  /// Adds a constant whose values are random, and small enough to keep a matmul's sums near 1.
  std::pair<Value, cuda::Matrix> weight(int outputs, int depth, Type type) {
    const Operand& operand = weights.emplace_back(random,
                                                  Operand::Form{.rows = outputs,
                                                                .cols = depth,
                                                                .type = type,
                                                                .is_shared = true,
                                                                .spread = 1 / std::sqrt(static_cast<float>(depth))},
                                                  is_aligned());
    std::vector<float> values;
    for (const auto& row : operand.table(0)) values.insert(values.end(), row.begin(), row.end());
    return {g.constant(Tensor({outputs, depth}, values)), operand.matrix};
  }

  cuda::Matrix output(Value expected, std::optional<Type> type = {}) {
    results.push_back(expected);
    const Operand::Form form{rows, static_cast<int>(expected.cols()), type.value_or(any_type())};
    return outputs.emplace_back(random, form, is_aligned()).matrix;
  }

  Type any_type() { return static_cast<Type>(random.between(0, 2)); }
  static bool is_aligned() { return GetParam() % 2 == 0; }

  /// Returns a multiple of `step`, or of 8 * `step` if the operands are aligned.
  int size(int step, int most) {
    step *= is_aligned() ? 8 : 1;
    return step * static_cast<int>(random.between(1, most / step));
  }

  /// `slack` allows for what the kernel rounds before its result.
  template <class Arguments>
  void expect_right(const Arguments& arguments, double slack = 0) {
    ASSERT_EQ(launch({nullptr, Operand::kBatch}, arguments), nullptr);
    const graph::Graph graph = g.finish(results);
    for (int sample = 0; sample < Operand::kBatch; ++sample) {
      std::vector<Table> given;
      for (const Operand& operand : inputs) given.push_back(operand.table(sample));
      auto output = outputs.begin();
      for (const Table& expected : evaluate(graph, {}, given)) {
        const double half_step = rounding_of(output->matrix.type);
        const Table actual = output++->table(sample);
        for (int row = 0; row < rows; ++row) {
          for (std::size_t i = 0; i < actual[row].size(); ++i) {
            ASSERT_NEAR(actual[row][i], expected[row][i], 2e-5 + slack + half_step * std::abs(expected[row][i]))
                << row << ", " << i;
          }
        }
      }
    }
  }

  Random random{static_cast<std::uint64_t>(GetParam())};
  graph::Builder g;
  int rows = 2;
  std::list<Operand> inputs;
  std::list<Operand> weights;
  std::list<Operand> outputs;
  std::vector<Value> results;
};

INSTANTIATE_TEST_SUITE_P(Seeds, CudaKernels, ::testing::Range(0, 16));

TEST_P(CudaKernels, AddNorm) {
  const int width = GetParam() < 2 ? (is_aligned() ? 4096 : 1024) : size(1, GetParam() < 6 ? 1000 : 150);
  const int runs = GetParam() < 6 ? 1 : static_cast<int>(random.between(1, 3));
  const graph::op::Norm kind{random.one_in(2) ? graph::NormKind::layer : graph::NormKind::rms, 0.01F};
  const auto [x, x_at] = input(runs * width);
  const auto [y, y_at] = optional_input(runs * width, !random.one_in(4));
  const auto [gate, gate_at] = optional_input(runs * width, y && random.one_in(2));
  const auto [scale, scale_at] = input(width, true);
  const auto [shift, shift_at] = optional_input(width, random.one_in(2));
  const Value sum = y ? x + (gate ? y * gate : y) : x;
  expect_right(cuda::AddNorm{x_at, y_at, gate_at, scale_at, shift_at, y ? output(sum) : cuda::Matrix(),
                             output(norm(sum, kind, scale, shift)), rows, width, runs,
                             kind.kind == graph::NormKind::layer, kind.epsilon});
}

TEST_P(CudaKernels, RopeWithTheCachesWrite) {
  const int head = size(2, 260);
  const auto heads = static_cast<int>(random.between(1, 9));
  const auto key_heads = static_cast<int>(random.between(0, 2));
  const auto [x, x_at] = input(heads * head);
  const auto [cos, cos_at] = input(head, true);
  const auto [sin, sin_at] = input(head, true);
  const auto [keys, keys_at] = optional_input(key_heads * head, key_heads != 0);
  const auto [values, values_at] = optional_input(key_heads * head, key_heads != 0);
  expect_right(cuda::Rope{x_at, cos_at, sin_at, keys_at, values_at, output(rope(x, cos, sin)),
                          keys ? output(rope(keys, cos, sin)) : cuda::Matrix(), keys ? output(values) : cuda::Matrix(),
                          rows, head, heads, key_heads});
}

TEST_P(CudaKernels, Gate) {
  const int width = size(1, 2500);
  const int curve = GetParam() % 3;
  const auto [both, both_at] = input(2 * width);
  const Value bent = std::array{graph::gelu_tanh, graph::gelu_erf, graph::silu}[curve](columns(both, 0, width));
  expect_right(cuda::Gate{both_at, output(bent * columns(both, width, width)), rows, width,
                          static_cast<cuda::Curve>(curve + 1)});
}

TEST_P(CudaKernels, LinearAdd) {
  rows = static_cast<int>(random.between(1, 35));
  const int depth = size(1, 600);
  const auto width = static_cast<int>(random.between(1, 70));
  const auto type = static_cast<Type>(GetParam() % 3);
  const auto [x, x_at] = input({rows, depth, type});
  const auto [w, w_at] = weight(width, depth, type);
  const auto [bias, bias_at] = random.one_in(2) ? weight(1, width, type) : std::pair(Value(), cuda::Matrix());
  const auto [residual, residual_at] = input(width);
  const auto [gate, gate_at] = optional_input(width, random.one_in(2));
  const Value y = linear(x, w, bias);
  expect_right(cuda::LinearAdd{x_at, w_at, bias_at, residual_at, gate_at, output(residual + (gate ? y * gate : y)),
                               rows, depth, width});
}

TEST_P(CudaKernels, NormLinear) {
  rows = static_cast<int>(random.between(1, 40));
  const int depth = size(1, 400);
  const auto width = static_cast<int>(random.between(1, 75));
  const auto type = static_cast<Type>(GetParam() % 3);
  const bool is_gated = GetParam() % 4 < 2;
  const auto curve = static_cast<cuda::Curve>(GetParam() % 5);
  const graph::op::Norm kind{random.one_in(2) ? graph::NormKind::layer : graph::NormKind::rms, 0.01F};
  const auto [x, x_at] = input({rows, depth, Type::f32});
  const auto [scale, scale_at] = input({1, depth, Type::f32, true});
  const auto [shift, shift_at] =
      random.one_in(2) ? input({1, depth, Type::f32, true}) : std::pair(Value(), cuda::Matrix());
  const int outputs = (is_gated ? 2 : 1) * width;
  const auto [w, w_at] = weight(outputs, depth, type);
  const auto [bias, bias_at] = random.one_in(2) ? weight(1, outputs, type) : std::pair(Value(), cuda::Matrix());
  const Value both = linear(norm(x, kind, scale, shift), w, bias);
  const Value first = columns(both, 0, width);
  const Value bent = curve == cuda::Curve::none ? first
                                                : std::array{graph::gelu_tanh, graph::gelu_erf, graph::silu,
                                                             graph::relu}[static_cast<int>(curve) - 1](first);
  // The norm's result is rounded to the weights' type, and a gate multiplies that error by a few.
  expect_right(cuda::NormLinear{x_at, scale_at, shift_at, w_at, bias_at,
                                output(is_gated ? bent * columns(both, width, width) : bent, type), rows, depth, width,
                                kind.kind == graph::NormKind::layer, kind.epsilon, curve, is_gated},
               (is_gated ? 16 : 4) * rounding_of(type));
}

TEST(CudaKernelLimits, ANormFitsExactlyIfItCanBeLaunched) {
  std::vector<float> x(4100, 1);
  std::vector<float> out(x.size());
  for (const auto& [width, expected] : {std::pair(4096, true), {4100, false}, {1023, true}, {1025, false}}) {
    const cuda::AddNorm norm{
        .x = {x.data()}, .scale = {x.data()}, .out = {out.data()}, .rows = 1, .width = width, .runs = 1};
    EXPECT_EQ(fits(norm), expected) << width;
    EXPECT_EQ(launch({nullptr, 1}, norm) == nullptr, expected) << width;
  }
}

TEST(CudaKernelLimits, AnActivationPassesOnWhatIsNotFinite) {
  for (const cuda::Curve curve : {cuda::Curve::gelu_tanh, cuda::Curve::gelu_erf, cuda::Curve::silu}) {
    std::vector<float> both = {NAN, INFINITY, 1e30F, -1e30F, 1, 1, 1, 1};
    std::vector<float> out(4);
    ASSERT_EQ(launch({nullptr, 1}, cuda::Gate{{both.data()}, {out.data()}, 1, 4, curve}), nullptr);
    EXPECT_FALSE(std::isfinite(out[0]) || std::isfinite(out[1]));
    EXPECT_EQ(out[2], 1e30F);
    EXPECT_EQ(out[3], 0);
  }
}

TEST(CudaKernelLimits, NaNInAnyOperandOfAttentionShows) {
  constexpr int kKeys = 4 * cuda::kKeysPerSplit;
  for (const int planted : {0, 1, 2}) {
    std::array operands = {std::vector<float>(1, 1), std::vector<float>(kKeys, 1), std::vector<float>(kKeys, 1)};
    operands[planted].back() = NAN;
    const auto column = [&](int i) { return cuda::Matrix{.data = operands[i].data(), .row_stride = 1}; };
    float out = 0;
    unsigned arrivals = 0;
    cuda::SplitAttention a{.queries = column(0),
                           .keys = column(1),
                           .values = column(2),
                           .out = {&out},
                           .rows = 1,
                           .heads = 1,
                           .key_heads = 1,
                           .head_size = 1,
                           .segments = 1,
                           .capacities = {kKeys},
                           .arrivals = &arrivals};
    std::vector<float> results(workspace_of(1, a).results);
    a.results = results.data();
    ASSERT_EQ(launch({nullptr, 1}, a), nullptr);
    EXPECT_TRUE(std::isnan(out)) << planted;
  }
}

TEST(CudaKernelLimits, NaNAndOverflowAlwaysShow) {
  for (const float planted : {std::numeric_limits<float>::quiet_NaN(), 1e30F}) {
    std::vector<float> x = {1, planted, 1, 1};
    std::vector<float> ones(4, 1);
    std::vector<float> out(4);
    launch(
        {nullptr, 1},
        cuda::AddNorm{.x = {x.data()}, .scale = {ones.data()}, .out = {out.data()}, .rows = 1, .width = 4, .runs = 1});
    EXPECT_TRUE(std::isnan(out[0])) << planted;
    out[0] = 0;
    launch({nullptr, 1}, cuda::NormLinear{.x = {x.data()},
                                          .scale = {ones.data()},
                                          .weight = {ones.data()},
                                          .out = {out.data()},
                                          .rows = 1,
                                          .depth = 4,
                                          .width = 1,
                                          .curve = cuda::Curve::relu});
    EXPECT_TRUE(std::isnan(out[0])) << planted;
  }
}

}  // namespace
}  // namespace sinew::testing
