#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "sinew/policy.h"

namespace sinew {

/// The time limits of an ActionQueue, in seconds. Infinity switches one off.
struct QueueLimits {
  double timeout = 60;  ///< A chunk that takes longer than this to arrive is a failure.
  /// No action is handed out once its observation is older than this. By default, the limit is 2 s plus 1.5 times the
  /// age that the action would have with the policy's and the loop's usual speed.
  std::optional<double> max_age;
};

/// Gives a control loop an action on every tick, while another thread computes the next chunk with real-time chunking.
/// Call it from one thread only. Its destructor waits for the chunk in progress.
class SINEW_API ActionQueue {
 public:
  using Infer = std::function<Actions(const Observation&, const Sampling&)>;

  /// `blend` is the number of actions, after the delay, over which the old chunk fades into the new one.
  explicit ActionQueue(Infer infer, int blend = 8);
  explicit ActionQueue(const Policy& policy, int blend = 8);
  ActionQueue(Infer infer, int blend, const QueueLimits& limits);
  ActionQueue(const Policy& policy, int blend, const QueueLimits& limits);
  ActionQueue(ActionQueue&&) noexcept;
  ActionQueue& operator=(ActionQueue&&) noexcept;
  ~ActionQueue();

  /// Returns the action to execute now. Only an episode's first call waits for the policy. If the queue is empty it
  /// returns nothing, and the robot should hold still.
  ///
  /// If the policy fails, this rethrows its exception, or throws Error after a timeout. The queue then drops all its
  /// actions, and the next call starts an episode.
  std::optional<std::vector<float>> next(const Observation& observation);

  /// Call this at the start of an episode, or when an action was not executed. It waits for the chunk in progress, up
  /// to the timeout, and discards it.
  void reset();

  /// Returns the longest time, in ticks, that any of the last ten chunks took to compute.
  int delay() const;
  /// Returns how many calls of `next` have given no action.
  std::int64_t empty_ticks() const;
  /// Returns how many chunks were dropped because they were too old.
  std::int64_t stale_chunks() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sinew
