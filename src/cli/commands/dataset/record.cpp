#include "cli/commands/dataset/dataset.h"
#include "cli/support/simulator.h"

namespace sinew::cli {
namespace {

struct RecordArguments : CommandArguments {
  Simulation simulation;
};

int run_record(const RecordArguments& arguments) {
  become_host(simulator_call("record", arguments.simulation, arguments.json));
}

}  // namespace

void add_record_command(CLI::App& group, Invocation& invocation) {
  const auto [command, arguments] =
      add_command(group, invocation, run_record,
                  {.name = "record",
                   .summary = "Record demonstrations in simulation.",
                   .details = "A scripted expert solves the tasks. Its episodes are saved as a dataset in LeRobot's "
                              "format v3.0, which `sinew train` can read.",
                   .examples = {"sinew dataset record --env tabletop --episodes 100 --output demonstrations"}});
  add_choice(command, "--env", arguments.simulation.env, {"tabletop"}, "Use this simulated environment and its tasks.")
      ->required();
  add_simulation_flags(command, arguments.simulation);
  command.get_option("--episodes")->required();
  add_text(command, "--output", arguments.simulation.output, "DIR", "Save the dataset in this folder.")->required();
  add_json_flag(command, arguments);
}

}  // namespace sinew::cli
