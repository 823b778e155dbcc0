#include "backends/cpu/tasks.h"

#include <gtest/gtest.h>

#include "support/random.h"

namespace sinew::testing {
namespace {

using namespace cpu;  // NOLINT(google-build-using-namespace)

constexpr Index kCores = 64;

Index largest(const Split& split) { return ceil_div(split.units, split.parts); }

/// This covers the tile sizes of AVX2 and NEON, of AVX-512, and of AMX.
TEST(Tasks, FiftyRowsFeedSixtyFourCores) {
  for (const auto& [tile_rows, panel_cols] : {std::pair<Index, Index>(6, 16), {12, 32}, {32, 32}}) {
    for (const Index cols : {1024, 1536, 2560, 4096, 6144}) {
      const MatmulSplit split =
          split_matmul(ceil_div(50, tile_rows), cols / panel_cols, 288 / tile_rows, 256 / panel_cols, kCores, false);
      EXPECT_GE(split.tiles.parts * split.panels.parts, kCores) << tile_rows << " " << cols;
    }
  }
  EXPECT_GE(split_rows(50, 1024, kCores).parts, 50);
  for (const Index tile_rows : {6, 12}) {
    const QuerySplit stacked = split_queries(400, 1, tile_rows, 48, kCores);
    EXPECT_GE(std::min(stacked.parts, ceil_div(400, stacked.unit)), kCores);
    EXPECT_GE(32 * split_queries(51, 32, tile_rows, 48, kCores).parts, kCores);
  }
}

TEST(Tasks, CoverAMatmulOnce) {
  Random random(2);
  for (int trial = 0; trial < 200; ++trial) {
    const Index tiles = random.between(1, 200);
    const Index panels = random.between(1, 40);
    const MatmulSplit split = split_matmul(tiles, panels, 24, 8, random.between(1, 4), trial % 2 == 0);
    std::vector<int> visits(tiles * panels);
    for (Index task = 0; task < split.tasks(); ++task) {
      for (auto [tile, end] = split.tiles_of(task); tile < end; ++tile) {
        for (auto [panel, last] = split.panels_of(task); panel < last; ++panel) ++visits[tile * panels + panel];
      }
    }
    ASSERT_EQ(std::ranges::count(visits, 1), tiles * panels);
  }
}

TEST(Tasks, LeaveEachThreadItsOwnRowsIfTheWeightsAreSmall) {
  // These are the 602 rows of ACT's encoder, whose first half of the tasks goes to one of two threads.
  const MatmulSplit split = split_matmul(101, 200, 48, 16, 2, true);
  for (Index task = 0; task < split.tasks(); ++task) {
    EXPECT_EQ(split.tiles_of(task).end <= 50, task < split.tasks() / 2) << task;
  }
}

TEST(Tasks, AreNeverEmptyAndFitTheirScratch) {
  Random random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    const Index threads = random.between(1, 100);
    const MatmulSplit split =
        split_matmul(random.between(1, 200), random.between(1, 300), 24, 8, threads, trial % 2 == 0);
    ASSERT_LE(largest(split.tiles), 24);
    ASSERT_LE(largest(split.panels), 8);
    ASSERT_LE(split.tiles.parts, split.tiles.units);
    ASSERT_LE(split.panels.parts, split.panels.units);
    const Index rows = random.between(1, 5000);
    const auto tile_rows = random.pick<Index>({6, 12, 32});
    const Index most_rows = round_up(48, tile_rows);
    const QuerySplit queries = split_queries(rows, random.between(1, 40), tile_rows, most_rows, threads);
    ASSERT_LE(largest({ceil_div(rows, queries.unit), queries.parts}) * queries.unit, most_rows);
  }
}

}  // namespace
}  // namespace sinew::testing
