#include "graph/passes/passes.h"

#include <gtest/gtest.h>

#include "backends/cpu/backend.h"
#include "base/memory.h"
#include "graph/memory_plan.h"
#include "graph/precision.h"
#include "support/graphs.h"

namespace sinew::testing {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

/// Builds a random graph from transformer pieces. Inner values are randomly reused or made outputs, which is where a
/// careless fusion would go wrong.
Graph random_graph(Random& random) {
  constexpr Index kCols = 12;
  Builder g;
  const Length rows = g.variable(7);
  std::vector<Value> tokens = {g.input("a", rows, kCols), g.input("b", rows, kCols)};
  std::vector<Value> constants = {random_constant(g, random, 1, kCols)};
  const Value table = random_constant(g, random, 7, 6, 0.7F);
  const auto any = [&] { return random.pick(tokens); };
  const auto operand = [&] { return random.one_in(2) ? any() : random.pick(constants); };
  const auto expose = [&](Value value) { return random.one_in(4) ? tokens.emplace_back(value) : value; };
  const auto project = [&](Value x) { return expose(random_linear(random, x, kCols)); };
  const auto turn = [&] { return gather(table, g.positions({}, rows)); };

  for (int step = 0; step < 14; ++step) {
    const Value x = any();
    const Index choice = random.between(0, 5);
    if (choice == 0) {
      constants.push_back(silu(random_linear(random, random.pick(constants), kCols)) + 0.5F);
    } else if (choice == 1) {
      const Value gate = project(x);
      const Value activated = expose(gelu_tanh(gate));
      tokens.push_back(activated * project(random.one_in(4) ? any() : x) * 0.5F);
    } else if (choice == 2) {
      const Value y = any();
      const Value sum = expose(x + (random.one_in(2) ? expose(y * operand()) : operand()));
      if (random.one_in(3)) tokens.push_back(sum * 0.5F);
      const Value scale = operand();
      tokens.push_back(norm(sum, {NormKind::layer, 0.1F}, scale, random.one_in(2) ? operand() : Value()) * 0.5F);
    } else if (choice == 3) {
      const Value cos = turn();
      tokens.push_back(rope(x, cos, turn() + 0.1F));
    } else if (choice == 4) {
      const Value q = project(x);
      const Value k = project(x);
      tokens.push_back(attention(q, {k}, {project(x)}, {2, 2}));
    } else {
      tokens.push_back(silu(project(x)));
    }
  }
  return g.finish({tokens.back(), any(), any(), any(), any(), any(), constants.back()});
}

class RandomGraphs : public ::testing::TestWithParam<int> {
 protected:
  Random random{static_cast<std::uint64_t>(GetParam())};
  Graph graph = random_graph(random);
};

INSTANTIATE_TEST_SUITE_P(Seeds, RandomGraphs, ::testing::Range(0, 30));

TEST_P(RandomGraphs, NoChoiceOfPassesChangesTheResult) {
  expect_matches_oracle(graph, random);
  for (const std::string& name : pass_names()) expect_matches_oracle(graph, random, {name});
  std::vector<std::string> some = pass_names();
  std::erase_if(some, [&](const std::string&) { return random.one_in(2); });
  expect_matches_oracle(graph, random, some);
}

TEST_P(RandomGraphs, NoValueIsOverwrittenWhileItIsNeeded) {
  cpu::Backend backend(1, "");
  run_passes(graph, backend, {});
  const MemoryPlan plan = plan_memory(graph, 2);
  std::vector<ValueId> owners(plan.bytes, kNone);
  const auto bytes_of = [&](ValueId id) {
    return std::span(owners).subspan(plan.offsets[id], max_bytes(graph, id, 2));
  };
  const auto write = [&](const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) {
      EXPECT_EQ(plan.offsets[id] % kCacheLine, 0);
      std::ranges::fill(bytes_of(id), id);
    }
  };
  const auto expect_whole = [&](const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) {
      if (id == kNone || graph.is_constant(id)) continue;
      EXPECT_EQ(std::ranges::count(bytes_of(id), id), std::ssize(bytes_of(id)));
    }
  };
  write(graph.inputs);
  for (const Node& node : graph.nodes) {
    write(node.outputs);
    expect_whole(node.inputs);
    expect_whole(node.outputs);
  }
  expect_whole(graph.outputs);
}

TEST_P(RandomGraphs, AResidualIsFusedOnlyWhereNothingElseReadsItsParts) {
  Builder g;
  const std::vector size = {static_cast<std::int32_t>(random.between(1, 5)),
                            static_cast<std::int32_t>(random.between(1, 5))};
  // From 16 channels on, a 3 x 3 window is computed by Winograd's method.
  const Value map = g.input("map", {Index{size[0]} * size[1]}, random.between(10, 20));
  const auto convolved = [&] {
    // With one shared size, the windows would be merged, and no convolution could be fused.
    const Value image = g.constant({DType::i32, {2}, std::as_bytes(std::span(size))});
    return random_linear(random, unfold(map, image, {.side = random.pick<Index>({1, 3, 3}), .alignment = 1}),
                         map.cols());
  };
  const Value exposed = convolved();
  const Value exposed_sum = convolved() + map;
  graph = g.finish({relu(convolved() + map), silu(convolved() + convolved()), convolved() + map + map,
                    relu(convolved()) + map, relu(convolved() + random_constant(g, random, 1, map.cols())), exposed,
                    exposed + map, exposed_sum, relu(exposed_sum)});
  expect_matches_oracle(graph, random);

  cpu::Backend backend(1, "");
  run_passes(graph, backend, {});
  // The additions that remain are a second one, one after an activation, one of a row, and one of an exposed value.
  EXPECT_EQ(count_nodes<op::Add>(graph), 4);
  EXPECT_EQ(count_nodes<op::Activate>(graph), 2);
}

TEST(Probes, RunTheKernelOfTheirConvolution) {
  Random random(1);
  Builder g;
  const std::vector<std::int32_t> size = {2, 2};
  const Value image = g.constant({DType::i32, {2}, std::as_bytes(std::span(size))});
  const Value windows = unfold(g.input("map", {4}, 8), image, {.side = 3, .alignment = 1});
  Graph graph = g.finish({linear(windows, random_constant(g, random, 5, windows.cols()).named("layer.weight"))});
  add_probes(graph, {Precision::int8, {"layer"}});
  cpu::Backend backend(1, "");
  run_passes(graph, backend, {});
  EXPECT_EQ(count_nodes<op::Convolution>(graph), 2);
  EXPECT_EQ(count_nodes<op::Unfold>(graph), 0);
}

TEST(MemoryPlan, AChainNeedsRoomForTwoValues) {
  Builder g;
  Value x = g.input("x", g.variable(4), 16);
  for (int i = 0; i < 10; ++i) x = silu(x);
  EXPECT_EQ(plan_memory(g.finish({x}), 1).bytes, 2 * 4 * 16 * 4);
}

}  // namespace
}  // namespace sinew::testing
