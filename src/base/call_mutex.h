#pragma once

#include <unistd.h>

#include <atomic>
#include <mutex>

#include "base/error.h"

namespace sinew {

/// Makes a policy's calls take turns. If a process forks during a call, the child has a half-finished call and no
/// thread to finish it, so there `lock` throws Error instead of waiting forever.
class CallMutex {
 public:
  void lock() {
    const pid_t process = getpid();
    if (process == process_) return mutex_.lock();
    if (!mutex_.try_lock()) {
      fail(
          "this process was forked while the policy was computing in another thread; load the policy again here, or "
          "start the process with \"spawn\"");
    }
    process_ = process;
  }

  void unlock() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
  std::atomic<pid_t> process_ = getpid();
};

}  // namespace sinew
