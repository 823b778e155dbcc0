#include "policy/engine.h"

#include "base/text.h"
#include "graph/passes/passes.h"
#include "policy/noise.h"

namespace sinew {

Engine::Engine(const std::string& name, const Options& options)
    : reporter_(reporter_of(options)),
      backend_(options.threads, options.simd),
      checkpoint_(read_checkpoint(name, options, Purpose::run)) {
  graph::run_passes(checkpoint_.model.graph, backend_, options.disabled_passes);
  plan_ = backend_.compile(checkpoint_.model.graph, 1, reporter_);
}

Inputs Engine::prepare(const Observation& observation) {
  Inputs inputs = prepare_inputs(checkpoint_, observation);
  for (const std::string& warning : inputs.warnings) {
    if (!is_one_of(warning, last_warnings_)) reporter_.warn(warning);
  }
  last_warnings_ = inputs.warnings;
  return inputs;
}

std::vector<float> Engine::noise_from(std::uint64_t seed) const {
  return gaussian_noise(seed, count_of(checkpoint_.model.noise_dims()));
}

void Engine::check_noise(std::span<const float> noise) const {
  const Dims dims = checkpoint_.model.noise_dims();
  if (std::ssize(noise) != count_of(dims)) {
    fail("the noise has {} values, but this checkpoint expects [{}, {}]", noise.size(), dims[0], dims[1]);
  }
  if (const auto at = first_not_finite(noise)) {
    fail("the noise is not finite at [{}, {}]", *at / dims[1], *at % dims[1]);
  }
}

void Engine::check_actions(const Frame& frame) const {
  for (std::size_t row = 0; row < frame.actions.size(); ++row) {
    const std::vector<double>& action = frame.actions[row];
    const auto found = std::ranges::find_if_not(action, is_finite_float);
    if (found == action.end()) continue;
    fail_in(checkpoint_.folder,
            "the actions are not finite, first at [{}, {}]; the weights hold NaN or infinity, or the input is extreme",
            row, found - action.begin());
  }
}

Actions Engine::run(Inputs inputs, std::span<const float> noise) {
  check_noise(noise);
  std::vector<float> padded(noise.size());
  const graph::Sample sample = inputs.sample(noise, {padded.data()});
  plan_->run({&sample, 1});

  const Processing& processing = checkpoint_.processing;
  Frame& frame = inputs.frame;
  for (Index row = 0, width = checkpoint_.model.noise_dims()[1]; row < processing.horizon; ++row) {
    frame.actions.emplace_back(padded.begin() + row * width, padded.begin() + row * width + processing.action_dim);
  }
  check_actions(frame);  // Before too, since clipping would hide an infinity.
  for (const Transform& transform : processing.after) transform.apply(frame);
  check_actions(frame);

  Actions actions{static_cast<int>(processing.horizon), static_cast<int>(processing.action_dim)};
  for (const std::vector<double>& action : frame.actions) {
    actions.values.insert(actions.values.end(), action.begin(), action.end());
  }
  return actions;
}

}  // namespace sinew
