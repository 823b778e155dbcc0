#include "serve/lerobot/messages.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "formats/image/image.h"
#include "processing/field.h"
#include "serve/codec.h"

namespace sinew::serve::lerobot {
namespace {

using List = Message::List;
using Map = Message::Map;

constexpr std::uint64_t kVersion = 1;
constexpr Index kMaxTaskCharacters = 4096;
constexpr const char* kAlignment = "chunk_alignment_v2";

const Message& required(const Message& map, const char* key) {
  const Message* value = map.find(key);
  if (value == nullptr) fail("the request lacks {:?}", std::string_view(key));
  return *value;
}

/// Compares by the encoding, in which a signed and an unsigned integer are the same.
bool is_same(const Message& given, const Message& wanted) {
  const auto has_array = [](const auto& self, const Message& value) -> bool {
    const auto* list = value.as<List>();
    if (list == nullptr) return value.as<Array>() != nullptr || value.as<Map>() != nullptr;
    return std::ranges::any_of(*list, [&](const Message& item) { return self(self, item); });
  };
  return !has_array(has_array, given) && encode(given, ArrayForm::lerobot) == encode(wanted, ArrayForm::lerobot);
}

void check_feature(const Contract& contract, const Message& given, const Feature& feature) {
  const Message wanted = contract.describe(feature);
  for (const auto& [key, value] : *wanted.as<Map>()) {
    if (!is_same(required(given, key.c_str()), value)) {
      throw Refusal("incompatible", fmt::format("the {} of {:?} differs from the server's", key, feature.name));
    }
  }
}

void check_value(const Feature& feature, const Message& value) {
  Dims shape;
  if (const auto* array = value.as<Array>()) shape = array->dims;
  if (const auto* file = value.as<Message::Bytes>()) {
    if (const std::optional<Size> size = peek_image_size(file->view)) shape = {size->height, size->width, 3};
  }
  if (shape != feature.shape) {
    throw Refusal("incompatible",
                  fmt::format("{:?} must have the shape {}, but has {}", feature.name, feature.shape, shape));
  }
}

/// Returns the request's `rtc`. The client's "model" actions are those that it was sent, which are in robot units too.
Message continuation_of(const Contract& contract, const std::string& mode, const Envelope& request, const Warn& warn) {
  constexpr Index kBlend = 8;
  const Processing& processing = contract.processing;
  const Message* given = request.body.find("canonical_continuation");
  if (given == nullptr) given = request.body.find("model_continuation");
  if (mode == "chunk" || given == nullptr) return {};
  const auto* array = given->as<Array>();
  if (array == nullptr || array->dims.size() != 2 || array->dims[0] < 1 || array->dims[0] > processing.horizon) {
    fail("the continuation is {}, but must be 1 to {} actions", given->describe(), processing.horizon);
  }
  const auto delay = static_cast<Index>(Field("delay", request.member("delay")).whole_number(kMaxHorizon));
  const Index usual = std::min(processing.chunking.execution_horizon, processing.horizon);
  const bool is_guided = mode == "rtc_guided";
  // As in LeRobot, a short continuation holds its last action up to the execution horizon.
  if (is_guided && contract.can_be_guided && array->dims[0] < usual) {
    warn(fmt::format(
        "a robot asked for a chunk with fewer actions left than the execution horizon of {}, so real-time "
        "chunking holds back its motion; use --inference.mode=chunk, or see \"Short chunks and low rates\" in "
        "docs/lerobot-commands.md",
        usual));
  }
  List rows;
  for (Index row = 0; row < std::max(array->dims[0], is_guided ? usual : 0); ++row) {
    rows.push_back({(*array)[std::min(row, array->dims[0] - 1)]});
  }
  return {Map{{"remaining", {rows}},
              {"delay", {delay}},
              {"mode", {std::string(is_guided ? "guided" : "trained")}},
              // With a longer delay, the robot would execute none of the guided actions.
              {"execution_horizon", {delay < usual ? usual : delay + kBlend}}}};
}

}  // namespace

std::string Header::reply(std::string_view type, Map body) const {
  return encode({Map{{"version", {kVersion}},
                     {"message_type", {std::string(type)}},
                     {"instance_id", {instance}},
                     {"session_id", {session}},
                     {"generation", {generation}},
                     {"request_id", {request}},
                     {"body", {std::move(body)}}}},
                ArrayForm::lerobot);
}

std::string Header::error(std::string_view code, const std::string& message) const {
  return reply("error", {{"code", {std::string(code)}}, {"message", {fmt::format("{:.2048}", message)}}});
}

Envelope::Envelope(std::string_view bytes) {
  const Message message = decode(bytes).message;
  const auto identifier = [&](const char* key) {
    std::string text = Field(key, required(message, key)).text();
    if (!text.empty() && !is_segment(text)) fail("{:?} is not an identifier", std::string_view(key));
    return text;
  };
  const auto number = [&](const char* key) { return Field(key, required(message, key)).whole_number(INT64_MAX); };
  header = {identifier("instance_id"), identifier("session_id"), number("generation"), identifier("request_id")};
  version = number("version");
  type = identifier("message_type");
  body = required(message, "body");
}

void Envelope::expect(std::string_view wanted_type) const {
  if (version != kVersion) {
    throw Refusal("protocol", fmt::format("the message has version {}, but the server speaks {}", version, kVersion));
  }
  if (type != wanted_type) fail("the message is a {:?}, but this key takes {:?}", type, wanted_type);
}

const Message& Envelope::member(const char* key) const { return required(body, key); }
std::string Envelope::text(const char* key) const { return Field(key, member(key)).text(); }
std::uint64_t Envelope::whole_number(const char* key) const { return Field(key, member(key)).whole_number(INT64_MAX); }

Map descriptor(const Contract& contract, const std::string& instance, Index max_message_bytes, bool is_available) {
  return {{"deployment", {contract.deployment}},
          {"instance_id", {instance}},
          {"artifact_identity", {contract.artifact}},
          {"software", {Map{{"sinew_version", {std::string(SINEW_VERSION)}}}}},
          {"semantics", {contract.semantics}},
          {"capabilities", contract.capabilities()},
          {"execution_contracts", {List{{std::string(kAlignment)}}}},
          {"ready", {true}},
          {"available", {is_available}},
          {"limits",
           {Map{{"max_input_chars", {kMaxTaskCharacters}},
                {"max_output_chars", {Index{0}}},
                {"inflight_inference", {Index{1}}},
                {"codec", {Map{{"max_payload_bytes", {max_message_bytes}}}}}}}}};
}

std::string check_open(const Contract& contract, const Envelope& request) {
  const auto check = [](bool holds, const char* code, const std::string& message) {
    if (!holds) throw Refusal(code, message);
  };
  std::string mode = request.text("mode");
  check(is_one_of(mode, contract.modes), "unsupported",
        fmt::format("this policy has no mode {:.40?}; it has {}", mode, fmt::join(contract.modes, ", ")));
  if (const Message* needed = request.body.find("required_capabilities")) {
    check(is_same(*needed, {List()}) || is_same(*needed, {List{{std::string(kAlignment)}}}), "unsupported",
          "the client requires a capability that the server lacks");
  }
  check(request.body.find("expected_artifact") == nullptr || request.text("expected_artifact") == contract.artifact,
        "incompatible", "the client expects another policy than " + contract.artifact);
  check(request.text("semantics") == contract.semantics, "incompatible",
        fmt::format("the client's semantics must be {:?}", contract.semantics));
  const double interval = Field("action_interval", request.member("action_interval")).number();
  check(std::abs(interval * contract.fps - 1) <= 1e-6, "incompatible",
        fmt::format("the client runs at {:g} Hz, but the server's --fps is {:g}", 1 / interval, contract.fps));
  const auto* features = request.member("features").as<List>();
  check(features != nullptr && features->size() == contract.features.size(), "incompatible",
        fmt::format("the client must have {} features", contract.features.size()));
  for (std::size_t i = 0; i < features->size(); ++i) check_feature(contract, (*features)[i], contract.features[i]);
  check_feature(contract, request.member("action_feature"), contract.action);
  return mode;
}

void read_observation(const Contract& contract, const std::string& mode, const Envelope& request, Job& job,
                      const Warn& warn) {
  if (request.text("artifact_identity") != contract.artifact) {
    throw Refusal("incompatible", "the policy is another one");
  }
  Map observation = {{"task", {request.text("task")}}, {"rtc", continuation_of(contract, mode, request, warn)}};
  for (const Feature& feature : contract.features) {
    const Message& value = required(request.member("features"), feature.name.c_str());
    check_value(feature, value);
    observation.push_back({feature.key, value});
  }
  job.observation = {std::move(observation)};
}

Map context_of(const Envelope& request) {
  Map context;
  for (const char* key : {"artifact_identity", "observation_id", "task"}) context.push_back({key, {request.text(key)}});
  context.push_back({"capture_time", {Field("capture_time", request.member("capture_time")).number()}});
  for (const char* key : {"task_version", "observation_cursor", "cursor"}) {
    if (request.body.find(key) != nullptr) context.push_back({key, {request.whole_number(key)}});
  }
  return context;
}

Map action_reply(const Contract& contract, const std::string& mode, Map context, const Job& job) {
  const Actions& actions = job.actions[0];
  const Index rows = mode == "chunk" ? contract.action_steps : actions.horizon;
  Array chunk = Array::over(actions.values, {actions.horizon, actions.dim});
  chunk.dims[0] = rows;
  const Map durations = {
      {"queue", {job.queue_seconds}}, {"worker", {job.compute_seconds}}, {"policy", {job.compute_seconds}}};
  context.insert(context.end(), {{"canonical_actions", {chunk}},
                                 {"model_actions", mode == "chunk" ? Message() : Message{chunk}},
                                 {"execution_steps", {rows}},
                                 {"server_durations", {durations}}});
  return context;
}

}  // namespace sinew::serve::lerobot
