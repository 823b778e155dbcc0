#pragma once

#include <cstdio>
#include <functional>
#include <string>

namespace sinew {

/// Where warnings and progress go.
struct Reporter {
  std::function<void(const std::string&)> on_warning;
  std::function<void(const std::string&, double)> on_progress;

  void warn(const std::string& message) const {
    if (on_warning) {
      on_warning(message);
    } else {
      std::fprintf(stderr, "warning: %s\n", message.c_str());
    }
  }

  void progress(const std::string& task, double fraction) const {
    if (on_progress) on_progress(task, fraction);
  }
};

}  // namespace sinew
