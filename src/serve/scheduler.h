#pragma once

#include <thread>

#include "policy/engine.h"
#include "serve/request_queue.h"
#include "serve/settings.h"

namespace sinew::serve {

/// The thread that runs the model, on whatever is waiting when the previous batch ends. A second thread reads and
/// records observations with very large images, one at a time, so that they delay no other robot.
class Scheduler {
 public:
  /// Warms up by running the policy once.
  Scheduler(Engine& engine, const Settings& settings, Metrics& metrics, WarnOnce& warn, Recorder* recorder);
  ~Scheduler() { join(); }

  /// Queues a job. If the job is rejected, it returns the reason, and `on_done` is never called.
  std::optional<std::string> submit(std::shared_ptr<Job> job) { return queue_.submit(std::move(job)); }

  /// Stops accepting jobs. Once the queued jobs are done, `on_drained` is called on the scheduler's thread.
  void drain(std::function<void()> on_drained) { queue_.drain(std::move(on_drained)); }
  /// Drains the queue and waits for the threads to end.
  void join();

  /// This is called on the scheduler's thread. Set it before the first job.
  std::function<void(std::exception_ptr)> on_device_failure;

 private:
  void warm_up();
  void work();
  void work_on_large();
  /// Decodes the observation's images and prepares its inputs. Either thread may call it.
  void read(Item& item);
  RobotHistory& history_of(const Item& item);
  std::optional<Runner::StageSeconds> run(std::span<const Runner::Call> calls);
  void compute(const Batch& batch);
  void deliver(Item& item, double seconds);

  Engine& engine_;
  const Settings& settings_;
  Metrics& metrics_;
  WarnOnce& warn_;
  Recorder* recorder_;
  /// Each position in a batch has its own cache. Results are reused only for identical inputs, so they are exact
  /// whichever client had the position before.
  std::vector<SessionCache> caches_;
  std::uint64_t next_seed_ = 0;

  RequestQueue queue_;
  std::thread thread_;
  std::thread large_thread_;
};

}  // namespace sinew::serve
