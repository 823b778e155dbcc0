// How work is cut into tasks. No sum is split between tasks, so results do not depend on the number of threads.
#pragma once

#include <algorithm>

#include "base/numbers.h"

namespace sinew::cpu {

struct Range {
  Index begin;
  Index end;

  Index size() const { return end - begin; }
};

/// Cuts `units` into `parts` runs whose sizes differ by one at most.
struct Split {
  Index units;
  Index parts;

  Range operator[](Index part) const { return {part * units / parts, (part + 1) * units / parts}; }
};

/// Splits rows of `cols` values into at least one task for each thread, unless there is too little work. A task under
/// 1024 values is not worth waking a thread for, and a limit of 16384 values keeps the load balanced.
inline Split split_rows(Index rows, Index cols, Index threads) {
  constexpr Index kFewestValues = 1024;
  constexpr Index kMostValues = 16384;
  const Index values = rows * cols;
  return {rows, std::min({rows, ceil_div(values, kFewestValues), std::max(threads, ceil_div(values, kMostValues))})};
}

struct MatmulSplit {
  Split tiles;
  Split panels;
  /// Consecutive tasks run on one thread. They share their rows if this is set, and otherwise their weights.
  bool shares_rows;

  Index tasks() const { return tiles.parts * panels.parts; }
  Range tiles_of(Index task) const { return tiles[shares_rows ? task / panels.parts : task % tiles.parts]; }
  Range panels_of(Index task) const { return panels[shares_rows ? task % panels.parts : task / tiles.parts]; }
};

/// Splits a matmul by panels first, so that each weight is read once. If the panels are too few, it splits the rows
/// too. Several tasks for each thread balance the load.
///
/// If there are many rows, and the weights are small beside them, each thread takes its own rows instead. Those then
/// stay with one core from layer to layer, which matters most if the cores share no cache.
inline MatmulSplit split_matmul(Index tiles, Index panels, Index most_tiles, Index most_panels, Index threads,
                                bool has_small_weights) {
  constexpr Index kTasksPerThread = 4;
  const bool shares_rows = has_small_weights && tiles >= threads * most_tiles;
  const Index fewest_down = ceil_div(tiles, most_tiles);
  const Index down = std::min(
      tiles, shares_rows ? round_up(fewest_down, threads) : std::max(fewest_down, ceil_div(2 * threads, panels)));
  const Index across = std::max(ceil_div(panels, most_panels), ceil_div(threads * kTasksPerThread, down));
  return {{tiles, down}, {panels, std::min(panels, round_up(across, ceil_div(threads, down)))}, shares_rows};
}

/// Each head's stacked queries are split into `parts` tasks, in multiples of `unit` rows. The unit is a whole tile,
/// unless that would leave threads idle.
struct QuerySplit {
  Index unit;
  Index parts;
};

inline QuerySplit split_queries(Index rows, Index heads, Index tile_rows, Index most_rows, Index threads) {
  const Index parts = round_up(ceil_div(rows, most_rows), ceil_div(threads, heads));
  return {parts > ceil_div(rows, tile_rows) ? 1 : tile_rows, parts};
}

}  // namespace sinew::cpu
