#pragma once

#include <condition_variable>
#include <future>

#include "serve/job.h"
#include "serve/metrics.h"
#include "serve/recorder.h"

namespace sinew::serve {

/// One observation of a job, on its way through the scheduler.
struct Item {
  std::shared_ptr<Job> job;
  Index index = 0;
  Record record;
  std::optional<Inputs> inputs;
  /// Only a large observation has this. It has been read already, and its thread waits for it to be delivered.
  std::optional<std::promise<void>> delivered;
};

using Batch = std::vector<std::shared_ptr<Item>>;

/// The requests that wait. Observations are taken from them round-robin, so that a request with many does not delay a
/// single robot. Requests with very large images wait in a line of their own. It is thread-safe.
class RequestQueue {
 public:
  RequestQueue(Index max_waiting, Metrics& metrics) : max_waiting_(max_waiting), metrics_(metrics) {}

  /// Returns the reason if the job is rejected.
  std::optional<std::string> submit(std::shared_ptr<Job> job);
  /// Stops accepting jobs. Once all are done, `take_batch` calls `on_drained`.
  void drain(std::function<void()> on_drained);

  /// Waits until anything is ready, and never for a batch to fill. Returns an empty batch once the queue is drained.
  Batch take_batch(Index most);
  /// Waits for an observation with very large images. Returns null once there will be no more.
  std::shared_ptr<Item> take_large();
  /// Passes that observation on to `take_batch`, once it has been read.
  void pass_on(std::shared_ptr<Item> large);

 private:
  struct Waiting {
    std::shared_ptr<Job> job;
    Index next = 0;
  };

  std::shared_ptr<Item> take_from(std::deque<Waiting>& line);

  Index max_waiting_;
  Metrics& metrics_;
  std::mutex mutex_;
  std::condition_variable usual_changed_;
  std::condition_variable large_changed_;
  std::deque<Waiting> usual_;
  std::deque<Waiting> large_;
  std::shared_ptr<Item> passed_on_;
  bool is_draining_ = false;
  bool large_are_drained_ = false;
  std::function<void()> on_drained_;
};

}  // namespace sinew::serve
