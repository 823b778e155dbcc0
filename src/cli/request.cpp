#include "cli/request.h"

#include <fmt/ranges.h>

#include "formats/npy.h"

namespace sinew::cli {

Options options_for(const Arguments& arguments, const Observation& observation) {
  Options options = arguments.options;
  if (options.embodiment.empty()) options.embodiment = observation.embodiment;
  return options;
}

Request::Request(const Arguments& arguments)
    : arguments_(arguments),
      observation_(read_observation(arguments.observation)),
      stored_noise_(arguments.noise.empty() ? Tensor() : read_npy(arguments.noise)),
      engine_(arguments.checkpoint, options_for(arguments, observation_)),
      noise_(stored_noise_ ? stored_noise_.floats() : engine_.noise_from(arguments.seed)) {
  if (!stored_noise_) return;
  const Dims wanted = engine_.checkpoint().model.noise_dims();
  const Dims& dims = stored_noise_.dims();
  if (dims != wanted && dims != Dims{1, wanted[0], wanted[1]}) {
    fail_in(arguments.noise, "has shape {}, but this checkpoint's noise is {}", dims, wanted);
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
