#pragma once

#include <cmath>

#include "sinew/policy.h"

namespace sinew::cli {

/// Returns the root mean square error, relative to the spread of the expected actions.
///
/// Noise spreads a random model's actions over their whole range within one chunk. With no noise the chunk is nearly
/// flat, so its spread is taken across all dimensions together.
inline double relative_error(const Actions& actions, const std::vector<float>& expected, bool has_noise) {
  std::vector<double> means(has_noise ? actions.dim : 1);
  const auto count = static_cast<double>(expected.size()) / static_cast<double>(means.size());
  for (std::size_t i = 0; i < expected.size(); ++i) means[i % means.size()] += expected[i] / count;
  double errors = 0;
  double spread = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    errors += std::pow(actions.values.at(i) - expected[i], 2);
    spread += std::pow(expected[i] - means[i % means.size()], 2);
  }
  return errors == 0 ? 0 : std::sqrt(errors / spread);
}

}  // namespace sinew::cli
