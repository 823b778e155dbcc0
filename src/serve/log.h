#pragma once

#include <functional>
#include <mutex>
#include <string>

#include "base/stopwatch.h"

namespace sinew::serve {

/// Limits the rate of one kind of line, so that a client cannot flood the log. It is thread-safe.
class LimitedLog {
 public:
  LimitedLog(int lines_a_window, std::string kind, std::function<void(const std::string&)> write)
      : lines_a_window_(lines_a_window), kind_(std::move(kind)), write_(std::move(write)) {}

  void operator()(const std::string& line) {
    constexpr double kWindowSeconds = 10;
    const std::scoped_lock lock(mutex_);
    if (window_.seconds() > kWindowSeconds) {
      window_.lap();
      written_ = 0;
    }
    if (written_ == lines_a_window_) return;
    const bool is_last = ++written_ == lines_a_window_;
    write_(is_last ? line + "; further " + kind_ + " are counted but not logged for up to 10 s" : line);
  }

 private:
  int lines_a_window_;
  std::string kind_;
  std::function<void(const std::string&)> write_;
  std::mutex mutex_;
  Stopwatch window_;
  int written_ = 0;
};

}  // namespace sinew::serve
