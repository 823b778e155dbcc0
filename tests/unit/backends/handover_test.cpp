// Tests the values that reach a linear layer without passing through memory in float32.
#include "backends/cpu/handover.h"

#include <gtest/gtest.h>

#include "backends/cpu/backend.h"
#include "graph/passes/passes.h"
#include "graph/precision.h"
#include "support/graphs.h"
#include "support/kernel_sets.h"

namespace sinew::testing {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

class Handovers : public ::testing::TestWithParam<int> {
 protected:
  using Numbers = std::vector<float>;

  /// A transformer's MLP. If `is_separated` is set, a multiplication by one follows the norm and the activation, which
  /// changes no value but prevents both handovers.
  Graph block(Precision precision, bool is_separated, cpu::Backend& backend) const {
    Builder g;
    const auto apart = [&](Value value) { return is_separated ? value * 1.0F : value; };
    const Value in = g.input("x", g.variable(rows), width);
    const Value sum = in + in * 0.5F;
    const Value normed = apart(norm(sum, {NormKind::rms, 1e-6F}, g.constant({{width}, scale}))).named("normed");
    const Value up = linear(normed, g.constant({{hidden, width}, first}).named("layer.up.weight"));
    const Value down =
        linear(apart(silu(up)).named("hidden"), g.constant({{width, hidden}, second}).named("layer.down.weight"));
    // A later layer may read the norm's result too, when the norm's own inputs are long overwritten.
    const auto later = [&] {
      return linear(normed, g.constant({{width, width}, random_square}).named("other.weight"));
    };
    Graph graph = g.finish({GetParam() % 2 == 0 ? sum + down : later() + down});
    lower_precision(graph, {precision, {"layer.up", "layer.down"}});
    run_passes(graph, backend, std::vector<std::string>{"sibling-linears"});
    return graph;
  }

  /// Returns the result, and the two values in between as a dump sees them.
  std::map<std::string, Numbers> run(Precision precision, bool is_separated, const cpu::Kernels& kernels) const {
    cpu::Backend backend(2, kernels);
    const Graph graph = block(precision, is_separated, backend);
    const std::vector<cpu::Handover> handovers = cpu::plan_handovers(graph);
    EXPECT_EQ(handovers[graph.find("normed")].norm != nullptr, !is_separated);
    EXPECT_EQ(handovers[graph.find("hidden")].is_narrow, !is_separated && precision != Precision::f32);

    std::map<std::string, Numbers> seen{{"result", Numbers(rows * width)}, {"watched", Numbers(rows * width)}};
    const auto plan = backend.compile(graph, 1, {});
    plan->run(std::vector<Sample>{{{rows}, {x.data()}, {seen["result"].data()}}});
    std::size_t done = 0;
    plan->run_watched(std::vector<Sample>{{{rows}, {x.data()}, {seen["watched"].data()}}}, [&] {
      const ValueId id = done++ == 0 ? graph.inputs[0] : graph.nodes[done - 2].outputs.back();
      const auto* numbers = static_cast<const float*>(plan->numbers_of(id));
      seen[graph.values[id].name].assign(numbers, numbers + rows * graph.shape(id).cols);
    });
    EXPECT_EQ(seen["watched"], seen["result"]);
    return seen;
  }

  Random random{static_cast<std::uint64_t>(GetParam())};
  const Index rows = random.between(1, 40);
  const Index width = random.between(17, 90);
  const Index hidden = 2 * random.between(9, 150);
  const Numbers x = random.normal(rows * width);
  const Numbers scale = random.normal(width);
  const Numbers first = random.normal(hidden * width, 0.2F);
  const Numbers random_square = random.normal(width * width, 0.2F);
  const Numbers second = random.normal(hidden * width, 0.2F);
};

INSTANTIATE_TEST_SUITE_P(Seeds, Handovers, ::testing::Range(0, 4));

TEST_P(Handovers, ChangeNothingButTheRoundingOfTheHiddenLayer) {
  for (const cpu::Kernels& kernels : tested_kernels()) {
    for (const Precision precision : {Precision::f32, Precision::bf16, Precision::int8}) {
      SCOPED_TRACE(std::string(kernels.name) + " " + std::string(name_of(precision)));
      auto fused = run(precision, false, kernels);
      auto plain = run(precision, true, kernels);
      EXPECT_EQ(fused["normed"], plain["normed"]);
      if (precision != Precision::f32) std::ranges::transform(plain["hidden"], plain["hidden"].begin(), round_to_bf16);
      EXPECT_EQ(fused["hidden"], plain["hidden"]);
      if (precision != Precision::int8) {
        EXPECT_EQ(fused["result"], plain["result"]);
        continue;
      }
      // Each result has its own rounding error of up to 2%, which tests of LowPrecision hold against float64.
      double error = 0;
      double size = 0;
      for (Index i = 0; i < rows * width; ++i) {
        error += std::pow(fused["result"][i] - plain["result"][i], 2);
        size += std::pow(plain["result"][i], 2);
      }
      EXPECT_LT(std::sqrt(error / size), 0.02);
    }
  }
}

}  // namespace
}  // namespace sinew::testing
