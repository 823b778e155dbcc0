#include "cli/terminal.h"

#include <fmt/format.h>
#include <unistd.h>

namespace sinew::cli {

using namespace std::chrono_literals;

Terminal::Terminal() : interactive_(isatty(STDERR_FILENO) == 1) {}

void Terminal::warn(const std::string& message) {
  erase_bar();
  fmt::print(stderr, "warning: {}\n", message);
}

void Terminal::progress(const std::string& task, double fraction) {
  const Clock::time_point now = Clock::now();
  if (task != task_) next_update_ = now + 1s;
  task_ = task;
  if (fraction >= 1) return erase_bar();
  if (now < next_update_) return;
  next_update_ = now + (interactive_ ? 100ms : 10s);

  const auto percent = static_cast<int>(fraction * 100);
  if (!interactive_) return fmt::print(stderr, "{}: {}%\n", task, percent);
  fmt::print(stderr, "\r\033[K{} [{:<20}] {}%", task, std::string(percent / 5, '#'), percent);
  bar_is_shown_ = true;
}

void Terminal::erase_bar() {
  if (bar_is_shown_) std::fputs("\r\033[K", stderr);
  bar_is_shown_ = false;
}

}  // namespace sinew::cli
