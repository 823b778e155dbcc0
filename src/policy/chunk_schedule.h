#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "base/numbers.h"

namespace sinew {

/// The logic of ActionQueue, for both C++ and Python. It decides when to request a chunk, whether to use a chunk that
/// arrives, and which row to execute. Its owner holds the chunk and runs the policy, in its own types and threads.
class ChunkSchedule {
 public:
  /// The settings of real-time chunking for the next chunk.
  struct Request {
    Index first_row;  ///< The current chunk's remaining actions start at this row.
    Index delay;
    Index execution_horizon;
    Index elapsed_steps;  ///< This many actions were executed since the previous request, even a discarded one.
  };

  /// Times are in seconds. Without `max_age`, a chunk is stale once it is much older than usual. Throws Error for a
  /// setting that is out of range.
  ChunkSchedule(Index blend, double timeout, std::optional<double> max_age, std::function<double()> clock = {});

  /// Call this first on every tick.
  void tick();

  bool needs_first_chunk() const { return horizon_ == 0; }
  /// Call this when the first chunk is requested.
  void request_first() { requested_at_ = clock_(); }
  /// Begins an episode with a chunk of this many rows.
  void start(Index rows);
  /// Ends the episode. The measured delays are kept.
  void reset() { horizon_ = 0; }
  /// Returns the time that the policy has left for the request in progress, which is 0 once it has timed out.
  double seconds_left() const;
  [[noreturn]] void time_out() const;

  /// Returns a request if the next chunk is due. Call it on each tick on which no request is in progress.
  std::optional<Request> request_if_due();
  /// Call this when the requested chunk arrives. Returns whether that chunk replaces the current one.
  bool accept(Index rows);
  /// Returns the row of the current chunk to execute on this tick, or nothing if none is left.
  std::optional<Index> take_row();

  /// Returns the longest time, in ticks, that any of the last ten chunks took.
  Index delay() const;
  Index empty_ticks() const { return empty_ticks_; }
  Index stale_chunks() const { return stale_chunks_; }

 private:
  Index rows_left() const;
  void adopt(Index rows);
  void drop_if_stale();

  Index blend_;
  double timeout_;
  std::optional<double> max_age_;
  std::function<double()> clock_;
  Index horizon_ = 0;
  Index next_row_ = 0;
  std::deque<Index> delays_;
  Index promised_delay_ = 0;
  Index rows_since_request_ = 0;

  double ticked_at_ = 0;
  double requested_at_ = 0;
  double observed_at_ = 0;  ///< The current chunk's observation was made at this time.
  std::deque<double> tick_seconds_;
  std::deque<double> latencies_;
  Index empty_ticks_ = 0;
  Index stale_chunks_ = 0;
};

}  // namespace sinew
