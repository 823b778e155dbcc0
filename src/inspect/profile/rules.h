// The rules of advice. Each is one small function, and docs/profiling.md lists their thresholds.
#pragma once

#include "inspect/profile/advice.h"
#include "inspect/units.h"

namespace sinew::profile {

using MaybeAdvice = std::optional<Advice>;
using Rule = MaybeAdvice (*)(const Analysis&);

std::vector<Rule> rules_for_communication();
/// These rules read Ascend's hardware counters.
std::vector<Rule> rules_for_ascend_cores();
/// These rules suggest other flags for a policy that Sinew ran.
std::vector<Rule> rules_for_the_engine();

inline std::string time_and_share(double part, double whole) {
  return fmt::format("{} ({:.0f}%)", as_time(part), 100 * part / std::max(whole, 1.0));
}

}  // namespace sinew::profile
