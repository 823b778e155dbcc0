// A run's curves. They are thinned as they grow, so that a run of any length can keep them with its checkpoint.
#pragma once

#include <map>
#include <span>

#include "formats/json.h"

namespace sinew::train {

/// The mean of the values that were logged from one step to another.
struct Stretch {
  Index first_step = 0;
  Index last_step = 0;
  Index count = 0;
  double mean = 0;
};

using Curve = std::vector<Stretch>;
using Scalars = std::map<std::string, double>;

Stretch joined(std::span<const Stretch> stretches);

struct History {
  History() = default;
  explicit History(const Json& saved);

  void add(Index step, const Scalars& scalars);
  std::string encode() const;

  std::map<std::string, Curve> curves;
};

}  // namespace sinew::train
