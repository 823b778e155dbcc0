#include "cli/support/simulator.h"

#include "base/cores.h"
#include "base/file.h"
#include "base/installation.h"

namespace sinew::cli {
namespace {

/// `make sim`, `make libero` and `make gym` leave links to their environments.
std::string simulator_python(const Simulation& simulation) {
  if (!simulation.python.empty()) return simulation.python;
  const char* own = simulation.env.starts_with("tabletop")  ? "sim"
                    : simulation.env.starts_with("libero_") ? "libero"
                                                            : "gym";
  for (const char* name : {own, "sim", "libero", "gym"}) {
    const Path python = installation_root() / "lib/sinew-sim" / name / "bin/python";
    if (is_file(python)) return python;
  }
  return python_or_default("");
}

}  // namespace

int Simulation::worker_count() const { return workers.value_or(available_cores()); }

void add_simulation_flags(CLI::App& command, Simulation& simulation) {
  add_number<Index>(command, "--episodes", simulation.episodes, 1, kMaxEpisodes,
                    "Run this many episodes in total. The tasks take turns.");
  add_number<std::uint64_t>(
      command, "--seed", simulation.seed, 0, UINT64_MAX,
      "Draw the scenes and the noise from this seed. The default is 0, unless the evaluation protocol sets one.");
  add_number(command, "--workers", simulation.workers, 1, 256,
             "Run this many simulators in parallel. The default is one for each core.");
  add_text(command, "--python", simulation.python, "PATH",
           "Run the simulator in this Python. The default is the one that `make sim`, `make libero` or `make gym` "
           "installed, the "
           "one that Sinew is installed in, or python3.");
}

HostCall simulator_call(const char* action, const Simulation& simulation, bool as_json, const Report& more) {
  Report request = {{"command", action},
                    {"version", SINEW_VERSION},
                    {"json", as_json},
                    {"env", simulation.env},
                    {"episodes", or_null(simulation.episodes)},
                    {"seed", or_null(simulation.seed)},
                    {"workers", simulation.worker_count()},
                    {"machine", {{"cores", available_cores()}}}};
  if (!more.is_null()) request.update(more, /*merge_objects=*/true);
  return {simulator_python(simulation),
          "simulator",
          std::move(request),
          {simulation.output},
          "give the Python that has the simulator with --python"};
}

}  // namespace sinew::cli
