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
  return gaussian_noise(seed, checkpoint_.config.horizon * checkpoint_.config.padded_action_dim);
}

void Engine::check_noise(std::span<const float> noise) const {
  const Index width = checkpoint_.config.padded_action_dim;
  if (std::ssize(noise) != checkpoint_.config.horizon * width) {
    fail("the noise has {} values, but this checkpoint expects [{}, {}]", noise.size(), checkpoint_.config.horizon,
         width);
  }
  if (const auto at = first_not_finite(noise)) fail("the noise is not finite at [{}, {}]", *at / width, *at % width);
}

Actions Engine::run(Inputs inputs, std::span<const float> noise) {
  check_noise(noise);
  const models::pi::Config& config = checkpoint_.config;
  std::vector<float> padded(noise.size());
  const graph::Sample sample = sample_of(checkpoint_, inputs, noise, {padded.data()});
  plan_->run({&sample, 1});

  const Index dim = checkpoint_.processing.action_dim;
  Frame& frame = inputs.frame;
  for (auto row = padded.begin(); row != padded.end(); row += config.padded_action_dim) {
    frame.actions.insert(frame.actions.end(), row, row + dim);
  }
  for (const Transform& transform : checkpoint_.processing.after) transform.apply(frame);
  if (const auto at = first_not_finite(frame.actions)) {
    fail_in(checkpoint_.folder,
            "the actions are not finite, first at [{}, {}]; the weights hold NaN or infinity, or the input is extreme",
            *at / dim, *at % dim);
  }
  return {static_cast<int>(config.horizon), static_cast<int>(dim), std::move(frame.actions)};
}

}  // namespace sinew
