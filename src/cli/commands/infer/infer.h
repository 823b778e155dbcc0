#pragma once

#include "cli/support/request.h"
#include "data/selection.h"

namespace sinew::cli {

struct InferArguments : RequestArguments {
  std::string plot;

  std::string dataset;
  data::Choices choices;
  Index episode = 0;
  std::optional<Index> frames;
};

/// Runs the policy along recorded episodes, and compares its actions with the recorded ones.
void follow_episodes(const InferArguments& arguments);

}  // namespace sinew::cli
