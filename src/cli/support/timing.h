// Helpers for reporting timings.
#pragma once

#include <algorithm>
#include <cmath>
#include <ctime>
#include <fstream>
#include <string>
#include <vector>

#include "base/cores.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "cli/support/report.h"

namespace sinew::cli {

/// Interpolates between the two nearest values, as NumPy does.
inline double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  const double position = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], position - std::floor(position));
}

inline std::string cpu_name() {
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string line; std::getline(cpuinfo, line);) {
    if (line.starts_with("model name")) return std::string(strip(line.substr(line.find(':') + 1)));
  }
  return "unknown CPU";
}

/// Measures how much other programs use the CPUs that this process may run on. A steady load slows the peak rate as
/// much as the policy, so comparing those two cannot reveal it.
class OtherPrograms {
 public:
  /// Returns how many CPUs they have kept busy on average since this object was made.
  double busy_cpus() const {
    // Linux counts in hundredths of a second, so a short time would give only its rounding error.
    const double rounding = 0.02 * static_cast<double>(cpus_.size());
    return std::max(0.0, seconds() - start_ - rounding) / watch_.seconds();
  }

 private:
  double seconds() const { return busy_seconds(cpus_, "/") - static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

  std::vector<int> cpus_ = allowed_cpus();
  Stopwatch watch_;
  double start_ = seconds();
};

/// Tells the user if other programs were busy enough to matter.
inline void print_other_load(double busy_cpus) {
  if (busy_cpus < 0.2) return;
  print_field("Note", "other programs kept {:.1f} of the {} CPUs busy, which may have lengthened these times",
              busy_cpus, allowed_cpus().size());
}

}  // namespace sinew::cli
