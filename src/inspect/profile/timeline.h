// The timeline that the page draws. Its overview merges short neighbouring events into blocks. The events themselves
// are in compressed tiles, and the page unpacks only the tiles in view.
#pragma once

#include <map>
#include <vector>

#include "inspect/profile/launches.h"
#include "inspect/profile/recording.h"

namespace sinew::profile {

struct Timeline {
  struct Row {
    std::string lane;
    int depth = 0;
  };

  /// A call with its details. Its `caller` is the call that encloses it, or for a kernel the one that launched it. The
  /// other members are places in `names`. Call 0 and name 0 stand for none.
  struct Call {
    std::uint32_t caller = 0;
    std::uint32_t name = 0;
    std::uint32_t shapes = 0;
    std::uint32_t stack = 0;
    bool operator==(const Call&) const = default;
  };

  /// A tile's data is Base64 of deflated varints. Each block has six: its start relative to the previous block, its
  /// duration, its row, either 2 * call or, for merged events, 2 * count + 1, and then its launch's lead in time and
  /// row plus 1, which is 0 if it has no launch.
  struct Tile {
    Nanoseconds start = 0;
    Index count = 0;
    std::string data;
  };

  Nanoseconds span = 0;
  std::vector<Row> rows;
  std::vector<int> order;  ///< This lists the rows from top to bottom.
  std::vector<std::string> names = {""};
  std::vector<Call> calls = {{}};
  Tile overview;
  /// Events at least this long appear singly in the overview. If it is 0, all do, and there are no tiles.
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

  /// Events must be added in time order.
  void add(const Event& event, Name name);
  Timeline finish();

 private:
  struct Block {
    Nanoseconds start;
    Nanoseconds duration;
    std::uint32_t call;
    std::uint32_t row;
    Index count = 1;
    Nanoseconds lead = 0;
    std::optional<std::uint32_t> launch_row;
  };

  /// A span that is open on a thread of the host.
  struct Frame {
    Nanoseconds end;
    std::uint32_t call;
    std::optional<std::uint32_t> row;
  };

  struct Launch {
    Nanoseconds time;
    Frame frame;
  };

  struct CallHash {
    std::size_t operator()(const Timeline::Call& call) const {
      return ((call.caller * 1'000'003UL + call.name) * 1'000'003UL + call.shapes) * 1'000'003UL + call.stack;
    }
  };

  struct LaneState {
    std::vector<Nanoseconds> open_ends;
    std::vector<std::uint32_t> rows;
  };

  static Timeline::Tile pack(const std::vector<Block>& blocks);
  std::uint32_t place_of(Name name, std::size_t max_length);
  std::uint32_t call_of(const Event& event, Name name, std::uint32_t caller);
  std::optional<std::uint32_t> row_of(const Event& event);
  void add_block(const Block& block);
  void add_to_overview(const Block& block);
  void coarsen();

  const Recording& recording_;
  Index detail_;
  Timeline timeline_;
  std::map<std::pair<int, std::uint32_t>, LaneState> lanes_;
  std::unordered_map<Name, std::uint32_t> names_ = {{0, 0}};
  std::unordered_map<Timeline::Call, std::uint32_t, CallHash> calls_;
  std::unordered_map<std::uint32_t, std::vector<Frame>> stacks_;
  Launches<Launch> launches_;
  Index text_bytes_ = 0;
  std::vector<Block> overview_;
  std::vector<Index> growing_;  ///< Each row's entry is its last block if that merges short events, or else -1.
  std::vector<Block> tile_;
};

}  // namespace sinew::profile
