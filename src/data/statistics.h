#pragma once

#include "data/dataset.h"
#include "data/summary.h"

namespace sinew::data {

struct Statistics {
  Summary state;
  Summary action;
};

/// Each action value that is relative to the state's value of the same index, and the length of a chunk.
struct Relativity {
  std::vector<bool> is_relative;
  Index horizon = 1;
};

/// From the frames of the sound episodes. Relative actions count once for each place in a chunk, as the model sees
/// them.
Statistics compute_statistics(const Dataset& dataset, const Relativity& relativity, const Reporter& reporter);

/// Whether a few values lie so far from all others that quantiles would blow them up.
bool has_rare_values(const Summary& summary, Index dim, const char* lower = "q01", const char* upper = "q99");

/// The dimensions that hardly vary.
std::vector<Finding> find_near_constants(const Dataset& dataset, const Statistics& statistics);

}  // namespace sinew::data
