#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "sinew/policy.h"

namespace sinew {

/// Gives a control loop an action on every tick, while another thread computes the next chunk with real-time chunking.
/// It counts the delay in ticks, so it needs no clock. For one thread.
class SINEW_API ActionQueue {
 public:
  using Infer = std::function<Actions(const Observation&, const Sampling&)>;

  /// `blend` is how many actions after the delay lead from the old chunk to the new.
  explicit ActionQueue(Infer infer, int blend = 8);
  explicit ActionQueue(const Policy& policy, int blend = 8);
  ActionQueue(ActionQueue&&) noexcept;
  ActionQueue& operator=(ActionQueue&&) noexcept;
  ~ActionQueue();

  /// The action to execute now. Only an episode's first call waits for the policy. Gives nothing if the queue has run
  /// dry: hold still. Throws what the policy threw, on the tick that finds it.
  std::optional<std::vector<float>> next(const Observation& observation);

  /// For a new episode, or whenever an action was not executed. Waits for the chunk in progress, and drops it.
  void reset();

  /// The most ticks that one of the last ten chunks took.
  int delay() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sinew
