#include "sinew/c_api.h"

#include <charconv>

#include "formats/image/image.h"
#include "policy/options.h"

// NOLINTNEXTLINE(readability-identifier-naming): the name is C's.
struct sinew_policy {
  sinew::Policy policy;
  sinew::Session session{policy};
  std::vector<const char*> cameras;
  sinew_info info{};
};

namespace sinew {
namespace {

thread_local std::string last_c_error;

/// No exception may reach a C caller.
template <class Work>
int status_of(const Work& work) {
  try {
    work();
    return 0;
  } catch (const std::exception& error) {
    last_c_error = error.what();
    return dynamic_cast<const Error*>(&error) != nullptr ? 2 : 3;
  }
}

template <class Item>
Item* not_null(Item* pointer, const char* name) {
  if (pointer == nullptr) fail("{} is null", name);
  return pointer;
}

template <class Item>
std::span<const Item> items_at(const Item* first, std::size_t count, const char* name) {
  return {count > 0 ? not_null(first, name) : first, count};
}

void set_option(Options& options, std::string_view name, std::string_view value) {
  const auto spec = std::ranges::find(option_specs(), name, &OptionSpec::name);
  if (spec == option_specs().end()) fail("there is no option {:?}", name);
  if (const auto* count = std::get_if<OptionSpec::Count>(&spec->field)) {
    if (std::from_chars(value.begin(), value.end(), options.**count) !=
        std::from_chars_result{value.end(), std::errc()}) {
      fail("{} must be a whole number, but is {:?}", name, value);
    }
  } else if (const auto* words = std::get_if<OptionSpec::Words>(&spec->field)) {
    (options.**words).emplace_back(value);
  } else {
    options.*std::get<OptionSpec::Text>(spec->field) = value;
  }
}

Observation observation_from(const sinew_observation& given) {
  const auto state = items_at(given.state, given.state_size, "the state");
  Observation observation{.state = {state.begin(), state.end()}};
  if (given.prompt != nullptr) observation.prompt = given.prompt;
  for (const sinew_image& image : items_at(given.images, given.image_count, "the list of images")) {
    const std::string camera = not_null(image.camera, "a camera's name");
    blaming(camera, [&] { check_image_size(image.width, image.height); });
    const auto rgb = items_at(image.rgb, Index{3} * image.width * image.height, "an image's rgb");
    if (!observation.images.try_emplace(camera, Image{image.width, image.height, {rgb.begin(), rgb.end()}}).second) {
      fail("the camera {:?} appears twice", camera);
    }
  }
  return observation;
}

}  // namespace
}  // namespace sinew

const char* sinew_version() { return SINEW_VERSION; }
const char* sinew_last_error() { return sinew::last_c_error.c_str(); }

sinew_policy* sinew_policy_load(const char* checkpoint, const sinew_option* options, size_t option_count) {
  using sinew::not_null;
  std::unique_ptr<sinew_policy> loaded;
  const int status = sinew::status_of([&] {
    sinew::Options chosen;
    for (const auto& [name, value] : sinew::items_at(options, option_count, "the list of options")) {
      sinew::set_option(chosen, not_null(name, "an option's name"), not_null(value, "an option's value"));
    }
    loaded = std::make_unique<sinew_policy>(sinew::Policy(not_null(checkpoint, "the checkpoint"), chosen));
    const sinew::PolicyInfo& info = loaded->policy.info();
    for (const std::string& camera : info.cameras) loaded->cameras.push_back(camera.c_str());
    loaded->info = {info.model.c_str(), loaded->cameras.data(), static_cast<int>(info.cameras.size()),
                    info.state_dim,     info.action_dim,        info.horizon,
                    info.action_steps};
  });
  return status == 0 ? loaded.release() : nullptr;
}

void sinew_policy_free(sinew_policy* policy) { delete policy; }

const sinew_info* sinew_policy_info(const sinew_policy* policy) { return policy != nullptr ? &policy->info : nullptr; }

int sinew_policy_infer(sinew_policy* policy, const sinew_observation* observation, float* actions, size_t capacity) {
  using sinew::not_null;
  return sinew::status_of([&] {
    const sinew_info& info = not_null(policy, "the policy")->info;
    const sinew_observation& given = *not_null(observation, "the observation");
    if (std::cmp_less(capacity, info.horizon * info.action_dim)) {
      sinew::fail("there is room for {} values, but a chunk has {}", capacity, info.horizon * info.action_dim);
    }
    if (std::cmp_greater(given.remaining_actions, info.horizon)) {
      sinew::fail("remaining_actions is {}, but a chunk has only {}", given.remaining_actions, info.horizon);
    }
    const auto remaining = sinew::items_at(given.remaining, given.remaining_actions * info.action_dim, "remaining");
    sinew::Sampling sampling{.rtc = {.remaining = {remaining.begin(), remaining.end()}, .delay = given.delay}};
    if (given.seed != nullptr) sampling.seed = *given.seed;
    std::ranges::copy(policy->session.infer(sinew::observation_from(given), sampling).values,
                      not_null(actions, "the buffer for the actions"));
  });
}

int sinew_policy_reset(sinew_policy* policy) {
  return sinew::status_of([&] { sinew::not_null(policy, "the policy")->session.reset(); });
}
