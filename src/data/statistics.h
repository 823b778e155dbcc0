#pragma once

#include "data/dataset.h"
#include "data/summary.h"

namespace sinew::data {

struct Statistics {
  Summary state;
  Summary action;
};

/// Marks the action dimensions that are relative to the same dimension of the state, and gives the chunk's length.
struct Relativity {
  std::vector<bool> is_relative;
  Index horizon = 1;
};

/// Computes statistics over the episodes that have no errors. Relative actions count once for each position in a chunk,
/// as the model sees them.
Statistics compute_statistics(const std::vector<const Dataset*>& datasets, const Relativity& relativity,
                              const Reporter& reporter);

/// Whether a dimension has outliers so extreme that quantile normalisation would make them huge.
bool has_rare_values(const Summary& summary, Index dim, const char* lower = "q01", const char* upper = "q99");

/// Returns a warning for each dimension that hardly varies.
std::vector<Finding> find_near_constants(const Dataset& dataset, const Statistics& statistics);

}  // namespace sinew::data
