#include "base/terminal.h"

#include <fmt/format.h>
#include <unistd.h>

#include "base/text.h"

namespace sinew {

void note(const std::string& text) { std::fputs(text.c_str(), stderr); }

Terminal::Terminal() : interactive_(isatty(STDERR_FILENO) == 1) {}

void Terminal::warn(const std::string& message) {
  erase_bar();
  note(fmt::format("warning: {}\n", printable(message)));
}

void Terminal::progress(const std::string& task, double fraction, const std::string& details) {
  using namespace std::chrono_literals;
  const Clock::time_point now = Clock::now();
  if (task != task_) next_update_ = now + 1s;
  task_ = task;
  if (fraction >= 1) return erase_bar();
  if (now < next_update_) return;
  next_update_ = now + (interactive_ ? 100ms : 10s);

  const auto percent = static_cast<int>(fraction * 100);
  if (!interactive_) return note(fmt::format("{}: {}%{}\n", task, percent, details));
  // Line wrapping is switched off, since a wrapped line could not be erased.
  note(fmt::format("\r\033[K\033[?7l{} [{:<20}] {}%{}\033[?7h", task, std::string(percent / 5, '#'), percent, details));
  bar_is_shown_ = true;
}

void Terminal::erase_bar() {
  if (bar_is_shown_) note("\r\033[K");
  bar_is_shown_ = false;
}

}  // namespace sinew
