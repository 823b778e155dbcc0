#include "cli/support/dataset_flags.h"

namespace sinew::cli {

std::vector<CLI::Option*> add_column_flags(CLI::App& command, data::Choices& choices, const char* cameras_help) {
  std::vector flags = {
      add_text(command, "--state-key", choices.state_key, "NAME,...",
               "Read the robot's state from these columns, joined in this order. The default is observation.state, or "
               "else state."),
      add_text(command, "--action-key", choices.action_key, "NAME,...",
               "Read the actions from these columns, joined in this order. The default is action, or else actions."),
      add_list(command, "--cameras", choices.cameras, cameras_help)};
  for (CLI::Option* flag : flags) flag->group(kDatasetGroup);
  return flags;
}

void add_episode_flags(CLI::App& command, data::Choices& choices) {
  add_text(command, "--episodes", choices.episodes, "0-99,120", "Use only these episodes.")->group(kDatasetGroup);
  add_text(command, "--skip-episodes", choices.skipped_episodes, "3,7-9", "Leave out these episodes.")
      ->group(kDatasetGroup);
}

}  // namespace sinew::cli
