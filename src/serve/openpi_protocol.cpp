#include "serve/openpi_protocol.h"

#include <nlohmann/json.hpp>

#include "graph/precision.h"
#include "serve/codec.h"

namespace sinew::serve::openpi {

using Map = Message::Map;

nlohmann::ordered_json describe(const Checkpoint& checkpoint) {
  const PolicyInfo info = checkpoint.info();
  std::vector<std::string> required;
  for (const Camera& camera : checkpoint.processing.cameras) {
    if (camera.use == Camera::Use::required && !camera.keys.empty()) required.push_back(camera.keys[0]);
  }
  const auto sizes_of = [](const std::vector<Group>& groups) {
    auto sizes = nlohmann::ordered_json::object();
    for (const Group& group : groups) sizes[group.name] = group.size;
    return sizes;
  };
  return {{"version", SINEW_VERSION},
          {"model", info.model},
          {"precision", name_of(checkpoint.recipe.precision)},
          {"cameras", info.cameras},
          {"required_cameras", required},
          {"state_dim", info.state_dim},
          {"action_dim", info.action_dim},
          {"state_groups", sizes_of(info.state_groups)},
          {"action_groups", sizes_of(info.action_groups)},
          {"horizon", info.horizon},
          {"action_steps", info.action_steps},
          {"temporal_ensembling", checkpoint.processing.ensemble_coefficient.has_value()},
          {"noise_rows", info.noise_rows},
          {"noise_dim", info.noise_dim}};
}

std::string metadata(const Checkpoint& checkpoint) {
  const std::optional<Json>& own = checkpoint.processing.metadata;
  Message message = own ? Message::of(*own) : Message{Map()};
  if (message.find("sinew") == nullptr) {
    std::get<Map>(message.value).emplace_back("sinew", Message::of(Json::parse(describe(checkpoint).dump(), "")));
  }
  return encode(message, ArrayForm::openpi);
}

void read_request(std::string_view bytes, Job& job) {
  job.observation = decode(bytes).message;
  if (job.observation.as<Map>() == nullptr) {
    fail("the observation is {}, but must be a map", job.observation.describe());
  }
}

std::string reply(const Job& job, std::optional<double> previous_seconds) {
  const Actions& actions = job.actions[0];
  // Send float64, as openpi does. Unlike float32, clients can put it in JSON and ROS messages as Python floats.
  const std::vector<double> values(actions.values.begin(), actions.values.end());
  Map timing = {{"infer_ms", {1e3 * job.age.seconds()}}, {"queue_ms", {1e3 * job.queue_seconds}}};
  if (previous_seconds) timing.push_back({"prev_total_ms", {1e3 * *previous_seconds}});
  const Map own_timing = {{"infer_ms", {1e3 * job.compute_seconds}}};
  const Map reply = {{"actions", {Array::over(values, {actions.horizon, actions.dim})}},
                     {"policy_timing", {own_timing}},
                     {"server_timing", {timing}}};
  return encode({reply}, ArrayForm::openpi);
}

}  // namespace sinew::serve::openpi
