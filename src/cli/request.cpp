#include "cli/request.h"

#include <fmt/ranges.h>

#include "formats/npy.h"

namespace sinew::cli {

Request::Request(const Arguments& arguments)
    : arguments_(arguments),
      observation_(read_observation(arguments.observation)),
      stored_noise_(arguments.noise.empty() ? Tensor() : read_npy(arguments.noise)),
      engine_(arguments.checkpoint, arguments.options),
      noise_(stored_noise_ ? stored_noise_.floats() : engine_.noise_from(arguments.seed)) {
  if (!stored_noise_) return;
  const models::pi::Config& config = engine_.checkpoint().config;
  const Dims& dims = stored_noise_.dims();
  if (dims != Dims{config.horizon, config.padded_action_dim} &&
      dims != Dims{1, config.horizon, config.padded_action_dim}) {
    fail_in(arguments.noise, "has shape {}, but this checkpoint's noise is [{}, {}]", dims, config.horizon,
            config.padded_action_dim);
  }
  blaming(arguments.noise, [&] { engine_.check_noise(noise_); });
}

Inputs Request::prepare() {
  return blaming(arguments_.observation, [&] { return engine_.prepare(observation_); });
}

void Request::save(const Actions& actions) const {
  if (!arguments_.output.empty()) write_npy(arguments_.output, {{actions.horizon, actions.dim}, actions.values});
}

}  // namespace sinew::cli
