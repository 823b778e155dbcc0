// What `sinew eval` and `sinew dataset record` share. The simulators run in Python, in separate processes.
#pragma once

#include "cli/support/python.h"

namespace sinew::cli {

constexpr Index kMaxEpisodes = 1'000'000;

/// The arguments of a command that runs simulators. The evaluation protocol decides those that are not set.
struct Simulation {
  std::string env;
  std::optional<Index> episodes;
  std::optional<std::uint64_t> seed;
  std::optional<int> workers;
  std::string python;
  std::string output;

  int worker_count() const;
};

/// Adds the flags for all of those but `env` and `output`.
void add_simulation_flags(CLI::App& command, Simulation& simulation);

/// Describes a call of python/sinew_sim. `more` is merged into the request.
HostCall simulator_call(const char* action, const Simulation& simulation, bool as_json, const Report& more = {});

template <class Value>
Report or_null(const std::optional<Value>& value) {
  return value ? Report(*value) : Report();
}

inline Report or_null(const std::string& text) { return text.empty() ? Report() : Report(text); }

}  // namespace sinew::cli
