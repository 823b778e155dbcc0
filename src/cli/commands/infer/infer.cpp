#include "cli/commands/infer/infer.h"

#include <fmt/ranges.h>

#include "cli/commands/commands.h"
#include "cli/commands/infer/plot.h"
#include "cli/support/dataset_flags.h"
#include "cli/support/loading.h"
#include "cli/support/profiling.h"
#include "cli/support/report.h"
#include "cli/support/svg.h"
#include "cli/support/tracing_flags.h"

namespace sinew::cli {
namespace {

void infer_once(const InferArguments& arguments) {
  Profiling profiling(arguments, "inference");
  Request request(arguments);
  const auto [inputs, actions] = [&] {
    const trace::Step step;
    const Inputs prepared = request.prepare(request.observation());
    return std::pair(prepared, request.run(prepared));
  }();
  profiling.conclude();
  request.save(actions);
  if (!arguments.plot.empty()) write_file(arguments.plot, plot_chunk(actions, inputs.frame.prompt));

  const std::vector<std::vector<float>> rows = rows_of(actions);
  if (arguments.json) {
    print_json({{"horizon", actions.horizon},
                {"action_dim", actions.dim},
                {"prompt", inputs.frame.prompt},
                {"tokens", inputs.tokens},
                {"actions", rows}});
  } else if (arguments.output.empty()) {
    for (const auto& row : rows) fmt::print("{:12.6f}\n", fmt::join(row, " "));
  } else {
    note(fmt::format("Saved {} actions of {} values to {}\n", actions.horizon, actions.dim, arguments.output));
  }
}

int run_infer(const InferArguments& arguments) {
  if (arguments.observation.empty() && arguments.dataset.empty()) {
    fail("--observation is required, or --dataset; see --help");
  }
  prepare_backend(arguments);
  arguments.observation.empty() ? follow_episodes(arguments) : infer_once(arguments);
  return 0;
}

void add_replay_flags(CLI::App& command, InferArguments& arguments) {
  CLI::Option* dataset =
      add_text(command, "--dataset", arguments.dataset, "DIR",
               "Instead of one observation, run the policy along an episode of this LeRobot "
               "dataset, and compare its actions with the recorded ones. Give a folder or a Hugging Face id.")
          ->group(kDatasetGroup);
  for (const char* flag : {"--observation", "--noise", "--rtc"}) dataset->excludes(flag);
  std::vector flags = add_column_flags(command, arguments.choices, kMatchedCamerasHelp);
  flags.push_back(
      add_number<Index>(command, "--episode", arguments.episode, 0, kMaxCount, "Use this episode. The default is 0."));
  flags.push_back(add_text(command, "--episodes", arguments.choices.episodes, "0-9,12|all",
                           "Use these episodes, and give the error of each. --plot then draws the worst one.")
                      ->excludes("--episode"));
  flags.push_back(add_number<Index>(command, "--frames", arguments.frames, 1, kMaxCount,
                                    "Stop after this many frames of an episode. The default is the whole episode."));
  for (CLI::Option* flag : flags) flag->group(kDatasetGroup)->needs(dataset);
}

}  // namespace

void add_infer_command(CLI::App& app, Invocation& invocation) {
  const auto [command, arguments] = add_command(
      app, invocation, run_infer,
      {.name = "infer",
       .summary = "Compute the actions for one observation.",
       .details = "The policy predicts an action chunk: the robot's next several actions. The command prints one "
                  "action on each line, in the units of the training data. Give either --observation or --dataset.",
       .examples = {"sinew infer CHECKPOINT --observation observation.json --output actions.npy",
                    "sinew infer CHECKPOINT --dataset DIR --episode 3 --plot episode.svg"}});
  add_request_flags(command, arguments);
  add_policy_flags(command, arguments);
  add_text(command, "--plot", arguments.plot, "CHUNK.svg", "Save a plot of the actions.")->each(check_plot_name);
  add_text(command, "--rtc", arguments.rtc, "RTC.json",
           "Use real-time chunking, so that the new chunk smoothly continues the previous one. The file gives that "
           "chunk's \"remaining\" actions, and the \"delay\" in actions.");
  add_replay_flags(command, arguments);
  add_profiling_flags(command, arguments);
  add_dump_flags(command, arguments);
}

}  // namespace sinew::cli
