#include "cli/flags.h"

namespace sinew::cli {
namespace {

constexpr Index kMostEpisodes = 1'000'000;

CLI::Option* add_shared_flags(CLI::App& command, Arguments& arguments, const std::vector<std::string>& envs,
                              const char* episodes_help) {
  Simulation& s = arguments.simulation;
  command.add_option("--env", s.env, "The simulator and its tasks")->check(CLI::IsMember(envs))->required();
  CLI::Option* episodes = add_number<Index>(command, "--episodes", s.episodes, 1, kMostEpisodes, episodes_help);
  add_number<std::uint64_t>(command, "--seed", s.seed, 0, UINT64_MAX,
                            "Of the scenes and the noise. Default: 0, or the protocol's");
  add_number(command, "--workers", s.workers, 1, 256, "Simulators side by side. Default: one for each core");
  add_path(command, "--python", arguments.python, "PATH",
           "The Python that has the simulator. Default: that of `make sim` or `make libero`, the package's own, or "
           "python3");
  return episodes;
}

}  // namespace

void add_eval_flags(CLI::App& command, Arguments& arguments) {
  Simulation& s = arguments.simulation;
  command.get_option("CHECKPOINT")->description("A checkpoint, demo, or an openpi server as ws://HOST:PORT");
  add_shared_flags(
      command, arguments,
      {"tabletop", "libero_spatial", "libero_object", "libero_goal", "libero_90", "libero_long", "libero_10"},
      "In all; the tasks take turns. Default: the protocol's");
  add_path(command, "--output", arguments.output, "DIR", "For the results. Default: a folder under eval");
  add_number<Index>(command, "--videos", s.videos, 0, kMostEpisodes, "Film so many episodes of each task. Default: 2");
  CLI::Option* watch = command.add_flag("--watch", s.is_watched, "Show the cameras in a browser, in real time at most");
  add_number(command, "--port", s.port, 0, 65535, "Of that page, on loopback. Default: any that is free")->needs(watch);
  add_path(command, "--api-key", arguments.server.api_key, "KEY", "Of a server. Default: $SINEW_API_KEY");
  add_number(command, "--max-batch", s.max_batch, 1, 64, "Observations that are computed together. Default: 8")
      ->group("LOADING");

  command.option_defaults()->group("PROTOCOL");
  command.add_option("--protocol", s.protocol, "LIBERO: whose rules. Default: by the cameras' names")
      ->check(CLI::IsMember({"lerobot", "openpi"}));
  add_path(command, "--tasks", s.tasks, "0,3-5", "Only these");
  add_number(command, "--max-steps", s.max_steps, 1, 100'000, "Of an episode. Default: the protocol's");
  add_number(command, "--replan", s.replan, 1, 100'000, "Actions taken from each chunk. Default: the protocol's");
  command.add_option("--cameras", s.cameras, "The policy's names for the scene's camera and the wrist's")
      ->type_name("NAME,...")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--ablate", s.ablation, "Give another task's instruction, or black images")
      ->check(CLI::IsMember({"instruction", "image"}));
}

void add_record(CLI::App& dataset_command, Arguments& arguments) {
  CLI::App& command = *dataset_command.add_subcommand("record", "Record a scripted expert in simulation");
  command.callback([&] { record_dataset(arguments); });
  add_shared_flags(command, arguments, {"tabletop"}, "In all; the tasks take turns")->required();
  add_path(command, "--output", arguments.output, "DIR", "For the dataset, of LeRobot's v3.0")->required();
  command.add_flag("--json", arguments.json, "Print the result as one JSON object");
}

}  // namespace sinew::cli
