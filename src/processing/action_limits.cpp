#include "processing/action_limits.h"

#include <fmt/ranges.h>

#include <limits>

#include "base/text.h"

namespace sinew {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

/// Reads one number for all dimensions, a list with one for each, or an object with some by name.
std::vector<double> read_limit(const std::optional<Json>& given, double fallback, const Processing& processing) {
  std::vector<double> limits(processing.action_dim, fallback);
  if (!given) return limits;
  if (given->is_object()) {
    const std::vector<std::string>& names = processing.action_names;
    if (names.empty()) given->refuse("has names, but the checkpoint names no joints; give --joints, or use a list");
    for (const auto& [name, limit] : given->members()) {
      const auto found = std::ranges::find_if(
          names, [&, &given = name](const auto& one) { return given == one || given == one + ".pos"; });
      if (found == names.end()) limit.refuse(fmt::format("is not a joint; they are {}", fmt::join(names, ", ")));
      limits[found - names.begin()] = limit.number();
    }
  } else if (given->is_list()) {
    const std::vector<Json> items = given->items();
    if (items.size() != limits.size()) {
      given->refuse(fmt::format("has {} values, but an action has {}", items.size(), limits.size()));
    }
    std::ranges::transform(items, limits.begin(),
                           [&](const Json& one) { return one.is_null() ? fallback : one.number(); });
  } else {
    std::ranges::fill(limits, given->number());
  }
  return limits;
}

}  // namespace

ActionLimits::ActionLimits(const Path& file, const Processing& processing) {
  const Json limits = Json::read(file);
  for (const auto& [key, value] : limits.members()) {
    if (!is_one_of(key, {"version", "min", "max", "max_step", "from_state"})) {
      value.refuse("is unknown; the keys are version, min, max, max_step and from_state");
    }
  }
  if (limits["version"].number() != 1) limits["version"].refuse("must be 1; a newer Sinew may read this file");
  lowest_ = read_limit(limits.find("min"), -kUnlimited, processing);
  highest_ = read_limit(limits.find("max"), kUnlimited, processing);
  largest_step_ = read_limit(limits.find("max_step"), kUnlimited, processing);
  for (Index i = 0; i < processing.action_dim; ++i) {
    if (lowest_[i] > highest_[i]) limits["min"].refuse(fmt::format("is above \"max\" for value {}", i));
    if (largest_step_[i] <= 0) limits["max_step"].refuse("must be above 0");
  }
  limits_steps_ = limits.find("max_step").has_value();
  if (!limits_steps_ && !limits.find("min") && !limits.find("max")) fail_in(file, "has none of min, max and max_step");
  if (!limits_steps_) return;
  if (!limits.find("from_state")) {
    fail_in(file,
            "has \"max_step\", so it needs \"from_state\": true if an action is a target for the state's first "
            "values, as for joint positions, and otherwise false");
  }
  starts_from_state_ = limits["from_state"].boolean();
  if (starts_from_state_ && processing.state_dim < processing.action_dim) {
    limits["from_state"].refuse("is true, but the state has fewer values than an action");
  }
}

std::optional<ActionLimits::Excess> ActionLimits::clip(Actions& actions, std::span<const double> state,
                                                       std::span<const float> committed) const {
  // With these in place, the step is limited even where the robot switches from the old chunk to this one.
  if (limits_steps_) std::ranges::copy(committed, actions.values.begin());
  std::optional<Excess> first;
  for (Index at = 0; at < std::ssize(actions.values); ++at) {
    const Index i = at % actions.dim;
    float& value = actions.values[at];
    const auto clamp = [&](double lowest, double highest, const char* limit) {
      const float clipped = to_float(std::clamp<double>(value, lowest, highest));
      if (clipped != value && !first) first = {i, value, limit};
      value = clipped;
    };
    clamp(lowest_[i], highest_[i], value < lowest_[i] ? "min" : "max");
    // The step's limit comes last, so that an arm that is outside its range moves back slowly.
    if (at < actions.dim && !starts_from_state_) continue;
    const double before = at < actions.dim ? state[i] : actions.values[at - actions.dim];
    clamp(before - largest_step_[i], before + largest_step_[i], "max_step");
  }
  return first;
}

}  // namespace sinew
