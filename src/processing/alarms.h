#pragma once

#include <array>
#include <atomic>
#include <map>

#include "base/numbers.h"
#include "base/reporter.h"

namespace sinew {

/// The things that the guards check.
enum class Check : std::uint8_t { state, remaining, actions, limits, black_camera, frozen_camera, same_image, prompt };

/// Counts a policy's alarms, and warns of the first of each kind. Only `counts` may be called from another thread.
class Alarms {
 public:
  explicit Alarms(Reporter reporter) : reporter_(std::move(reporter)) {}

  void count(Check check) { ++counts_[static_cast<int>(check)]; }
  /// Warns, unless this check has already warned about this camera. Checks of no camera give an empty name.
  void warn_once(Check check, const std::string& camera, const std::string& message) {
    if (warned_.emplace(check, camera).second) reporter_.warn(message);
  }

  std::map<std::string, std::int64_t> counts() const {
    std::map<std::string, std::int64_t> named;
    for (std::size_t i = 0; i < kNames.size(); ++i) named[kNames[i]] = counts_[i];
    return named;
  }

 private:
  static constexpr std::array kNames = {"state",        "remaining",     "actions",    "limits",
                                        "black_camera", "frozen_camera", "same_image", "prompt"};

  Reporter reporter_;
  std::array<std::atomic<std::int64_t>, kNames.size()> counts_{};
  std::set<std::pair<Check, std::string>> warned_;
};

}  // namespace sinew
