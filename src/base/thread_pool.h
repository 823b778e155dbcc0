#pragma once

#include <atomic>
#include <thread>
#include <vector>

#include "base/numbers.h"

namespace sinew {

/// Runs numbered tasks on a fixed set of threads, the caller's among them. It allocates nothing to do so,
/// and its threads sleep when there is no work.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  /// Calls `task(index, thread)` for each index below `count`, and waits. Tasks must not throw.
  template <class Task>
  void run(Index count, const Task& task) {
    dispatch(count, &task,
             [](const void* closure, Index index, int thread) { (*static_cast<const Task*>(closure))(index, thread); });
  }

 private:
  using Call = void (*)(const void* closure, Index index, int thread);
  static constexpr int kStop = -1;

  void dispatch(Index count, const void* closure, Call call);
  void work(int thread);
  void stop();

  // The job is read only after claiming a task of it, and cannot change until that task ends.
  const void* closure_ = nullptr;
  Call call_ = nullptr;
  Index count_ = 0;
  std::atomic<int> unclaimed_ = 0;
  std::atomic<int> unfinished_ = 0;
  std::vector<std::jthread> workers_;
};

}  // namespace sinew
