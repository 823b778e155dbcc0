#include "processing/definition.h"

#include "processing/noise.h"

namespace sinew {
namespace {

void check_actions(const Path& folder, const Frame& frame) {
  for (std::size_t row = 0; row < frame.actions.size(); ++row) {
    const std::vector<double>& action = frame.actions[row];
    const auto found = std::ranges::find_if_not(action, is_finite_float);
    if (found == action.end()) continue;
    fail_in(folder,
            "the actions are not finite, first at [{}, {}]; the weights hold NaN or infinity, or the input is extreme",
            row, found - action.begin());
  }
}

}  // namespace

PolicyInfo PolicyDefinition::info() const {
  PolicyInfo info{.model = std::string(model.name),
                  .state_dim = static_cast<int>(processing.state_dim),
                  .action_dim = static_cast<int>(processing.action_dim),
                  .state_groups = processing.state_groups,
                  .action_groups = processing.action_groups,
                  .horizon = static_cast<int>(processing.horizon),
                  .action_steps = static_cast<int>(processing.action_steps),
                  .noise_rows = static_cast<int>(model.noise_dims()[0]),
                  .noise_dim = static_cast<int>(model.noise_dims()[1]),
                  .steps = static_cast<int>(model.steps),
                  .state_names = processing.state_names,
                  .action_names = processing.action_names};
  for (const Camera& camera : processing.cameras) {
    const bool is_seen = camera.use == Camera::Use::required || camera.use == Camera::Use::optional;
    if (is_seen && !camera.keys.empty()) info.cameras.push_back(camera.keys[0]);
  }
  return info;
}

std::vector<float> PolicyDefinition::noise_from(std::uint64_t seed) const {
  return gaussian_noise(seed, count_of(model.noise_dims()));
}

void PolicyDefinition::check_noise(std::span<const float> noise) const {
  const Dims dims = model.noise_dims();
  if (!noise.empty() && count_of(dims) == 0) fail("noise was given, but this model takes none");
  if (std::ssize(noise) != count_of(dims)) {
    fail("the noise has {} values, but this checkpoint expects [{}, {}]", noise.size(), dims[0], dims[1]);
  }
  if (const auto at = first_not_finite(noise)) {
    fail("the noise is not finite at [{}, {}]", *at / dims[1], *at % dims[1]);
  }
}

std::vector<float> PolicyDefinition::noise_for(const Sampling& sampling, std::uint64_t& next_seed) const {
  if (sampling.noise.empty()) return noise_from(sampling.seed ? *sampling.seed : next_seed++);
  if (sampling.seed) fail("give a seed or noise, not both");
  check_noise(sampling.noise);
  return sampling.noise;
}

std::vector<std::vector<double>> PolicyDefinition::crop(std::span<const float> padded) const {
  std::vector<std::vector<double>> rows;
  for (Index row = 0, width = model.output_dims()[1]; row < processing.horizon; ++row) {
    rows.emplace_back(padded.begin() + row * width, padded.begin() + row * width + processing.action_dim);
  }
  return rows;
}

Actions PolicyDefinition::actions_from(std::span<const float> padded, Frame& frame) const {
  frame.actions = crop(padded);
  check_actions(folder, frame);  // A transform that clips would hide an infinity from the second check.
  for (const Transform& transform : processing.after) transform.apply(frame);
  check_actions(folder, frame);

  Actions actions{static_cast<int>(processing.horizon), static_cast<int>(processing.action_dim)};
  for (const std::vector<double>& action : frame.actions) {
    actions.values.insert(actions.values.end(), action.begin(), action.end());
  }
  return actions;
}

}  // namespace sinew
