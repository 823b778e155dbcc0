// What the page draws. It holds an overview, in which short neighbours are one block, and the events themselves in
// compressed tiles, of which the page unpacks only those in view.
#pragma once

#include <map>
#include <vector>

#include "inspect/profile/recording.h"

namespace sinew::profile {

struct Timeline {
  struct Row {
    std::string lane;
    int depth = 0;
  };

  /// Base64 of deflated varints, four for each block: its start less that of the one before, its duration, its row,
  /// and twice its name or, for a merged one, twice its count and 1.
  struct Tile {
    Nanoseconds start = 0;
    Index count = 0;
    std::string data;
  };

  Nanoseconds span = 0;
  std::vector<Row> rows;
  std::vector<int> order;  ///< Of the rows.
  std::vector<std::string> names;
  Tile overview;
  /// The overview has each event that is at least as long. At 0 it has all, and there are no tiles.
  Nanoseconds resolution = 0;
  std::vector<Tile> tiles;
  Nanoseconds tiles_end = 0;
  Index events = 0;
};

class TimelineWriter {
 public:
  static constexpr int kMaxRows = 400;
  static constexpr int kMaxDepth = 12;

  /// The tiles take the first `detail` events.
  TimelineWriter(const Recording& recording, Index detail) : recording_(recording), detail_(detail) {}

  /// In the order of time.
  void add(const Event& event, Name name);
  Timeline finish();

 private:
  struct Block {
    Nanoseconds start;
    Nanoseconds duration;
    std::uint32_t name;
    std::uint32_t row;
    Index count = 1;
  };

  struct LaneState {
    std::vector<Nanoseconds> open_ends;
    std::vector<std::uint32_t> rows;
  };

  static Timeline::Tile pack(const std::vector<Block>& blocks);
  void add_to_overview(const Block& block);
  void coarsen();

  const Recording& recording_;
  Index detail_;
  Timeline timeline_;
  std::map<std::pair<int, std::uint32_t>, LaneState> lanes_;
  std::unordered_map<Name, std::uint32_t> names_;
  std::vector<Block> overview_;
  std::vector<Index> growing_;  ///< For each row, its last block if that is of short events.
  std::vector<Block> tile_;
};

}  // namespace sinew::profile
