#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>

#include "base/stopwatch.h"
#include "formats/message.h"
#include "processing/guard.h"

namespace sinew::serve {

/// Holds a client's history, for each place in its batch. Only the scheduler touches it.
using Histories = std::deque<RobotHistory>;

/// One request for actions. From its submission until `on_done`, only the scheduler touches it, except for
/// `is_abandoned`.
struct Job {
  std::string client;                 ///< The client's address.
  std::shared_ptr<const void> bytes;  ///< Owns the bytes that the messages point into.
  Message observation;
  Message options;
  std::optional<Index> batch;  ///< The batch size, if the values have a batch axis.
  std::shared_ptr<Histories> histories = std::make_shared<Histories>();
  Stopwatch age;

  /// This is called on the scheduler's thread.
  std::function<void(std::shared_ptr<Job>)> on_done;
  std::atomic<bool> is_abandoned = false;

  std::vector<Actions> actions;  ///< There is one chunk for each observation, unless there is an error.
  std::optional<std::string> error;
  double queue_seconds = 0;
  double compute_seconds = 0;

  Index size() const { return batch.value_or(1); }
};

}  // namespace sinew::serve
