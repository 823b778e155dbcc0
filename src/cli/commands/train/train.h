#pragma once

#include "cli/support/flags.h"
#include "train/trainer.h"

namespace sinew::cli {

struct TrainArguments : RunArguments {
  train::Settings training;
  std::string eval_env;
  Index eval_episodes = 10;
  const CLI::App* parser = nullptr;  ///< This tells which flags were given.
};

/// Trains, or only checks the set-up with --dry-run. Returns the exit status.
int run_training(const TrainArguments& arguments);

/// Returns the path of a run's HTML page.
Path page_file(const train::Settings& settings);
/// Writes that page, and returns false if a file of the user's is in the way.
bool save_page(const train::Job& job, const train::Position& position);

}  // namespace sinew::cli
