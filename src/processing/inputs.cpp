#include "processing/inputs.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "formats/image/image.h"
#include "processing/chunking.h"
#include "processing/definition.h"
#include "trace/session.h"

namespace sinew {
namespace {

constexpr Index kMaxPromptBytes = 65536;

void check_embodiment(const Processing& processing, const std::string& embodiment) {
  if (embodiment.empty() || ascii_lower(embodiment) == ascii_lower(processing.embodiment)) return;
  if (processing.embodiment.empty()) fail("\"embodiment\" is {:?}, but only GR00T has embodiments", embodiment);
  fail("\"embodiment\" is {:?}, but the policy was loaded for {:?}", embodiment, processing.embodiment);
}

std::string prompt_of(const Processing& processing, const Observation& observation) {
  const std::optional<std::string>& prompt = observation.prompt ? observation.prompt : processing.default_prompt;
  if (!prompt) {
    fail(
        "\"prompt\" is missing; a default comes from `sinew serve --default-prompt`, or for π0 and π0.5 from a robot "
        "file");
  }
  if (std::ssize(*prompt) > kMaxPromptBytes) fail("\"prompt\" is past the limit of {} bytes", kMaxPromptBytes);
  if (!is_utf8(*prompt)) fail("\"prompt\" is not valid UTF-8");
  return *prompt;
}

void append_values(const std::string& name, const std::vector<float>& values, Index size, const Processing& processing,
                   std::vector<double>& state) {
  if (std::ssize(values) != size) {
    fail("{:?} has {} values, but this checkpoint expects {} ({})", name, values.size(), size,
         processing.state_dim_source);
  }
  if (const auto at = first_not_finite(values)) fail("\"{}[{}]\" is not finite", name, *at);
  state.insert(state.end(), values.begin(), values.end());
}

std::vector<double> state_of(const Processing& processing, const Observation& observation) {
  std::vector<double> state;
  if (processing.state_dim == 0) return state;
  if (observation.state_groups.empty()) {
    if (observation.state.empty()) {
      fail("\"state\" is missing or empty, but this checkpoint expects {} values", processing.state_dim);
    }
    append_values("state", observation.state, processing.state_dim, processing, state);
    return state;
  }
  if (!observation.state.empty()) fail("give the state whole or in groups, not both");
  if (processing.state_groups.empty()) {
    fail("\"state\" must be a list of {} numbers: this checkpoint names no groups", processing.state_dim);
  }
  std::vector<std::string> names(processing.state_groups.size());
  std::ranges::transform(processing.state_groups, names.begin(), &Group::name);
  for (const auto& [name, values] : observation.state_groups) {
    if (!is_one_of(name, names)) {
      fail("unknown state group {:?}; this checkpoint knows {}", name, fmt::join(names, ", "));
    }
  }
  for (const Group& group : processing.state_groups) {
    const auto found = observation.state_groups.find(group.name);
    if (found == observation.state_groups.end()) fail("\"state\" lacks the group {:?}", group.name);
    append_values(group.name == "state" ? group.name : "state." + group.name, found->second, group.size, processing,
                  state);
  }
  return state;
}

void check_image(const Image& image) {
  check_image_size(image.width, image.height);
  if (std::ssize(image.rgb) != Index{3} * image.width * image.height) {
    fail("the image has {} bytes, which is not 3 for each of {}x{} pixels", image.rgb.size(), image.width,
         image.height);
  }
}

void add_view(const PolicyDefinition& policy, const Camera& camera, const Observation& observation, Inputs& inputs) {
  if (camera.use == Camera::Use::ignored) return;
  std::vector<std::string> given;
  std::ranges::copy_if(camera.keys, std::back_inserter(given),
                       [&](const auto& key) { return observation.images.contains(key); });
  if (given.size() > 1) fail("{:?} and {:?} are two names for the same camera", given[0], given[1]);
  if (given.empty() && !camera.earlier_frame_of.empty()) {
    const auto& cameras = policy.processing.cameras;
    const Camera& current = *std::ranges::find(cameras, camera.earlier_frame_of, &Camera::name);
    const std::size_t before = inputs.views.size();
    add_view(policy, current, observation, inputs);
    if (inputs.views.size() == before) return;
    inputs.views.back().camera = camera.name;
    if (camera.keys.empty()) return;
    inputs.warnings.push_back(
        fmt::format("the earlier frame {:?} is absent, so the current one is repeated", camera.name));
    return;
  }
  if (camera.keys.empty()) return;
  if (given.empty()) {
    if (camera.use == Camera::Use::required) fail("\"images\" lacks the camera {:?}", camera.keys[0]);
    if (camera.use == Camera::Use::placeholder) return;
    inputs.warnings.push_back(fmt::format("camera {:?} is absent, so the policy runs without it", camera.keys[0]));
    return;
  }
  blaming(given[0], [&] {
    const Image& image = observation.images.at(given[0]);
    check_image(image);
    inputs.views.push_back({given[0], &image, policy.input_builder->plan({image.width, image.height}, camera)});
  });
}

void add_views(const PolicyDefinition& policy, const Observation& observation, Inputs& inputs) {
  const std::vector<Camera>& cameras = policy.processing.cameras;
  std::vector<std::string> known;
  for (const Camera& camera : cameras) known.insert(known.end(), camera.keys.begin(), camera.keys.end());
  for (const auto& [key, image] : observation.images) {
    if (!is_one_of(key, known)) fail("unknown camera {:?}; this checkpoint knows {}", key, fmt::join(known, ", "));
  }
  for (const Camera& camera : cameras) add_view(policy, camera, observation, inputs);
  if (inputs.views.empty() && !cameras.empty()) {
    fail("\"images\" is missing or empty, but needs at least one of {}", fmt::join(policy.info().cameras, ", "));
  }
}

}  // namespace

Inputs prepare_inputs(const PolicyDefinition& policy, const Observation& observation,
                      const Continuation& continuation) {
  const trace::Phase phase("preparing");
  const Processing& processing = policy.processing;
  check_embodiment(processing, observation.embodiment);
  Inputs inputs;
  inputs.frame = {.prompt = policy.model.reads_prompt() ? prompt_of(processing, observation) : "",
                  .state = state_of(processing, observation)};
  if (policy.model.reads_prompt()) inputs.given_prompt = inputs.frame.prompt;
  inputs.given_state = inputs.frame.state;
  for (const Transform& transform : processing.before) transform.apply(inputs.frame);
  add_continuation(policy, continuation, inputs);
  add_views(policy, observation, inputs);
  if (!policy.tokenizer && policy.model.reads_prompt()) return inputs;

  policy.input_builder->feed(policy.tokenizer.get(), inputs);
  for (const std::int32_t token : inputs.tokens) {
    if (token >= policy.model.vocabulary) {
      fail("\"prompt\" holds the special token {}, for which the checkpoint has no embedding", token);
    }
  }
  return inputs;
}

Levels levels_of(const Camera& camera, double scale, double offset) {
  Levels levels;
  for (Index channel = 0; channel < 3; ++channel) {
    const auto value_of = [&](double level) {
      return scale * (camera.normalizer ? camera.normalizer->normalize(level, channel) : level) + offset;
    };
    const double black = value_of(0);
    const double white = value_of(1);
    levels.spread[channel] = to_float(255 / (white - black));
    levels.centre[channel] = to_float(-black * 255 / (white - black));
  }
  return levels;
}

std::vector<Index> usual_camera_counts(const Processing& processing) {
  constexpr Index kMostLeftOut = 2;
  const auto count = [&](Camera::Use use) { return std::ranges::count(processing.cameras, use, &Camera::use); };
  const Index required = count(Camera::Use::required);
  const Index all = required + count(Camera::Use::optional);
  std::vector<Index> sizes;
  for (Index cameras = std::max({Index{1}, required, all - kMostLeftOut}); cameras <= all; ++cameras) {
    sizes.push_back(cameras);
  }
  return sizes;
}

std::vector<std::int32_t> block_order(Size grid, Index side) {
  std::vector<std::int32_t> cells;
  for (Index top = 0; top < grid.height; top += side) {
    for (Index left = 0; left < grid.width; left += side) {
      for (Index i = 0; i < side * side; ++i) {
        cells.push_back(static_cast<std::int32_t>((top + i / side) * grid.width + left + i % side));
      }
    }
  }
  return cells;
}

Tensor id_column(const std::vector<std::int32_t>& ids) {
  return {DType::i32, {std::ssize(ids), 1}, std::as_bytes(std::span(ids))};
}

Tensor padded_row(const std::vector<double>& values, Index size) {
  std::vector<float> row(values.begin(), values.end());
  row.resize(size);
  return {{1, size}, row};
}

}  // namespace sinew
