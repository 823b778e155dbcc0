#include "policy/inputs.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "policy/pixels.h"

namespace sinew {
namespace {

constexpr Index kMaxPromptBytes = 65536;

void check_prompt_and_state(const Processing& processing, const Observation& observation) {
  if (std::ssize(observation.prompt) > kMaxPromptBytes) {
    fail("\"prompt\" is past the limit of {} bytes", kMaxPromptBytes);
  }
  if (!is_utf8(observation.prompt)) fail("\"prompt\" is not valid UTF-8");
  if (std::ssize(observation.state) != processing.state_dim) {
    fail("\"state\" has {} values, but this checkpoint expects {} ({})", observation.state.size(), processing.state_dim,
         processing.state_dim_source);
  }
  if (const auto at = first_not_finite(observation.state)) fail("\"state[{}]\" is not finite", *at);
}

void check_cameras(const Processing& processing, const Observation& observation) {
  std::vector<std::string> known;
  for (const Camera& camera : processing.cameras) known.insert(known.end(), camera.keys.begin(), camera.keys.end());
  for (const auto& [key, image] : observation.images) {
    if (!is_one_of(key, known)) fail("unknown camera {:?}; this checkpoint knows {}", key, fmt::join(known, ", "));
  }
  if (observation.images.empty()) fail("\"images\" is empty, but needs at least one of {}", fmt::join(known, ", "));
}

void add_camera(const Checkpoint& checkpoint, const Camera& camera, const Observation& observation, Inputs& inputs) {
  std::vector<std::string> given;
  std::ranges::copy_if(camera.keys, std::back_inserter(given),
                       [&](const auto& key) { return observation.images.contains(key); });
  if (given.size() > 1) fail("{:?} and {:?} are two names for the same camera", given[0], given[1]);
  if (given.empty()) {
    if (camera.is_placeholder || camera.keys.empty()) return;
    inputs.warnings.push_back(fmt::format("camera {:?} is absent, so the policy runs without it", camera.keys[0]));
    return;
  }
  const Index size = checkpoint.config.image_size;
  const auto pixels =
      blaming(given[0], [&] { return letterbox(observation.images.at(given[0]), size, camera.normalizer); });
  append_patches(pixels, size, checkpoint.model.grid, inputs.patches);
  ++inputs.cameras;
}

void tokenize(const Checkpoint& checkpoint, Inputs& inputs) {
  const Processing& processing = checkpoint.processing;
  inputs.tokens = checkpoint.tokenizer->encode(inputs.frame.prompt);
  if (std::ssize(inputs.tokens) > checkpoint.config.max_tokens) {
    const std::string excess = fmt::format("the prompt has {} tokens, but this checkpoint takes {}",
                                           inputs.tokens.size(), checkpoint.config.max_tokens);
    if (!processing.truncates_prompt) fail("{} and does not truncate", excess);
    const bool state_is_last = checkpoint.config.version == models::pi::Version::pi05;
    inputs.warnings.push_back(excess + "; it is truncated" + (state_is_last ? " at its end, where the state is" : ""));
    inputs.tokens.resize(checkpoint.config.max_tokens);
  }
  for (const std::int32_t token : inputs.tokens) {
    if (token >= checkpoint.model.vocabulary) {
      fail("\"prompt\" holds the special token {}, for which the checkpoint has no embedding", token);
    }
  }
}

}  // namespace

Inputs prepare_inputs(const Checkpoint& checkpoint, const Observation& observation) {
  const Processing& processing = checkpoint.processing;
  check_prompt_and_state(processing, observation);
  check_cameras(processing, observation);

  Inputs inputs{.frame = {.prompt = observation.prompt, .state = observation.state}};
  for (const Transform& transform : processing.before) transform.apply(inputs.frame);
  tokenize(checkpoint, inputs);
  for (const Camera& camera : processing.cameras) add_camera(checkpoint, camera, observation, inputs);
  inputs.padded_state = inputs.frame.state;
  inputs.padded_state.resize(checkpoint.config.padded_state_dim);
  return inputs;
}

graph::Sample sample_of(const Checkpoint& checkpoint, const Inputs& inputs, std::span<const float> noise,
                        std::vector<void*> outputs) {
  graph::Sample sample{
      inputs.counts(), {inputs.patches.data(), inputs.tokens.data(), noise.data()}, std::move(outputs)};
  if (checkpoint.config.version == models::pi::Version::pi0) sample.inputs.push_back(inputs.padded_state.data());
  return sample;
}

}  // namespace sinew
