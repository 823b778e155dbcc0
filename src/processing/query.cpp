#include "processing/query.h"

#include <fmt/ranges.h>

#include <climits>

#include "base/text.h"

namespace sinew {
namespace {

/// Holds a map's members by name, and tracks which have been taken. The members of a nested map that `nesting` lists
/// are named "outer.inner".
class Members {
 public:
  Members(const Message& message, std::string_view name, std::string prefix,
          std::initializer_list<std::string_view> nesting)
      : prefix_(std::move(prefix)) {
    if (message.is_nil()) return;
    const auto* map = message.as<Message::Map>();
    if (map == nullptr) fail("{} is {}, but must be a map", name, message.describe());
    for (const auto& [key, value] : *map) {
      const auto* inner = is_one_of(key, nesting) ? value.as<Message::Map>() : nullptr;
      if (inner == nullptr) {
        add(key, value);
        continue;
      }
      for (const auto& [inner_key, inner_value] : *inner) add(fmt::format("{}.{}", key, inner_key), inner_value);
    }
  }

  const Message* take_raw(const std::string& key) {
    const auto node = left_.extract(key);
    return node.empty() ? nullptr : node.mapped();
  }

  /// Takes the first of these keys that is present.
  std::optional<Field> take(const std::vector<std::string>& keys, std::optional<Slot> slot) {
    for (const std::string& key : keys) {
      if (const Message* value = take_raw(key)) return Field(prefix_ + key, *value, slot);
    }
    return std::nullopt;
  }

  const std::map<std::string, const Message*>& left() const { return left_; }
  bool is_nil(const std::string& key) const { return nils_.contains(key); }

 private:
  void add(const std::string& key, const Message& value) {
    if (value.is_nil()) {
      nils_.insert(key);
    } else if (!left_.emplace(key, &value).second) {
      fail("{:?} appears twice", prefix_ + key);
    }
  }

  std::string prefix_;
  std::map<std::string, const Message*> left_;
  std::set<std::string> nils_;
};

std::vector<std::string> prompt_keys(const Processing& processing) {
  std::vector<std::string> keys;
  if (const auto language = processing.modalities ? processing.modalities->find("language") : std::nullopt) {
    for (const std::string& key : language->strings_or_none("modality_keys")) {
      keys.push_back("language." + key);
      if (key == "task") keys.emplace_back("annotation.human.coarse_action");  // Isaac-GR00T's simulators use this key.
      keys.push_back(key);
    }
  }
  keys.insert(keys.end(), {"prompt", "task", "language.task"});
  return keys;
}

/// Reads a state that has a key for each joint, as LeRobot's robots give it. Returns whether there was one.
bool read_joints(const Processing& processing, const Message& request, Members& members, std::optional<Slot> slot,
                 Query& query) {
  std::vector<std::string> given;
  for (const auto& [key, value] : *request.as<Message::Map>()) {
    const bool is_named = is_one_of(key, processing.state_names);
    if (is_named || key.ends_with(".pos") || key.ends_with(".vel")) given.push_back(key);
  }
  if (given.empty()) return false;
  if (processing.state_names.empty()) {
    query.warnings.push_back(fmt::format(
        "the checkpoint names no joints, so the state is taken in the order of the observation's keys, {::?}; --joints "
        "sets the order",
        given));
  }
  for (const std::string& name : processing.state_names.empty() ? given : processing.state_names) {
    const auto field = members.take({name, name + ".pos"}, slot);
    if (!field) {
      fail("the observation has the joints {::?}, but no value for {:?}; --joints renames the policy's joints", given,
           name);
    }
    query.observation.state.push_back(to_float(field->number()));
  }
  return true;
}

void read_state(const Processing& processing, const Message& request, Members& members, std::optional<Slot> slot,
                Query& query) {
  Observation& observation = query.observation;
  std::vector<std::string> missing;
  for (const Group& group : processing.state_groups) {
    const auto field = members.take({"state." + group.name, group.name}, slot);
    if (field) observation.state_groups[group.name] = field->numbers(1).values;
    if (!field) missing.push_back(group.name);
  }
  if (!observation.state_groups.empty()) return;
  const auto whole = members.take(processing.state_keys, slot);
  if (processing.state_dim == 0) return;
  if (!whole && !request.is_nil() && read_joints(processing, request, members, slot, query)) return;
  if (!whole) {
    fail("the state is missing: give {}",
         missing.empty() ? fmt::format("{:?}", processing.state_keys[0]) : fmt::to_string(missing));
  }
  observation.state = whole->numbers(1).values;
}

bool looks_like_image(const Message& value) {
  if (const auto* array = value.as<Array>()) {
    const auto sides = std::ranges::count_if(array->dims, [](Index dim) { return dim >= 16; });
    return array->dims.size() >= 3 && (sides >= 2 || std::ranges::count(array->dims, 3) > 0);
  }
  if (const auto* map = value.as<Message::Map>()) {
    return std::ranges::any_of(*map, looks_like_image, &Message::Member::value);
  }
  const auto* list = value.as<Message::List>();
  return list != nullptr ? !list->empty() && looks_like_image(list->front()) : value.as<Message::Bytes>() != nullptr;
}

/// A camera whose earlier frames the model sees may send them all in one value, oldest first.
void read_frames(const Processing& processing, const Camera& camera, const std::string& key, const Field& field,
                 Observation& observation) {
  std::vector<std::string> keys;
  for (const Camera& slot : processing.cameras) {
    if (slot.earlier_frame_of == camera.name && !slot.keys.empty()) keys.push_back(slot.keys[0]);
  }
  keys.push_back(key);
  const std::vector<Field> frames = keys.size() > 1 ? field.frames(std::ssize(keys)) : std::vector<Field>();
  const bool rounds_down = processing.variant == "openpi";
  if (frames.empty()) observation.images[key] = field.image(rounds_down);
  for (std::size_t i = 0; i < frames.size(); ++i) observation.images[keys[i]] = frames[i].image(rounds_down);
}

/// The images must be read last, because this function inspects the members that nothing else has taken.
void read_images(const Processing& processing, Members& members, std::optional<Slot> slot, Observation& observation) {
  std::vector<std::string> absent;
  for (const Camera& camera : processing.cameras) {
    const std::size_t before = observation.images.size();
    const bool is_expected = camera.use == Camera::Use::optional || camera.use == Camera::Use::required;
    for (const std::string& key : camera.keys) {
      const std::string name(short_name(key));
      const std::vector<std::string> keys = {
          "video." + name, "images." + name, "video." + key, "images." + key, key, name};
      if (const auto field = members.take(keys, slot); field && camera.use != Camera::Use::ignored) {
        read_frames(processing, camera, key, *field, observation);
      } else if (is_expected &&
                 std::ranges::any_of(keys, [&](const std::string& one) { return members.is_nil(one); })) {
        fail("{:?} is nil, as if its camera had failed; to run without it, leave the key out", key);
      }
    }
    if (is_expected && !camera.keys.empty() && observation.images.size() == before) absent.push_back(camera.keys[0]);
  }
  // Upstream ignores unknown keys. But an unknown image beside an absent camera is probably a misspelt key, and the
  // policy would run without that camera.
  for (const auto& [key, value] : members.left()) {
    if (!absent.empty() && looks_like_image(*value)) {
      fail("{:?} is not a camera of this checkpoint, and the observation lacks {}", key, fmt::join(absent, ", "));
    }
  }
}

std::vector<float> rows_of(const Field& field, Index width) {
  Field::Numbers numbers = field.numbers(2);
  if (!numbers.values.empty() && (numbers.dims.size() != 2 || numbers.dims[1] != width)) {
    field.refuse(fmt::format("[actions, {}]", width));
  }
  return std::move(numbers.values);
}

/// Joins remaining actions that arrive group by group, as in a reply of Isaac-GR00T's server.
std::vector<float> join_groups(const Processing& processing, Members& members, std::optional<Slot> slot) {
  const std::vector<Group> groups = action_groups_of(processing);
  std::vector<float> joined;
  Index first = 0;
  for (const Group& group : groups) {
    const auto field = members.take({"remaining." + group.name, "remaining.action." + group.name}, slot);
    if (!field) fail(R"("rtc.remaining" is missing, or lacks the group {:?})", group.name);
    const std::vector<float> values = rows_of(*field, group.size);
    const Index size = std::ssize(values) / group.size * processing.action_dim;
    if (first > 0 && size != std::ssize(joined)) field->refuse("as long as the other groups");
    joined.resize(size);
    for (Index i = 0; i < std::ssize(values); ++i) {
      joined[i / group.size * processing.action_dim + first + i % group.size] = values[i];
    }
    first += group.size;
  }
  return joined;
}

void read_sampling(const PolicyDefinition& policy, Members& members, std::optional<Slot> slot, Sampling& sampling) {
  const auto once = [](bool is_set, const char* key) {
    if (is_set) fail("{:?} is given in both the observation and the options", key);
  };
  if (const auto seed = members.take({"seed"}, {})) {
    once(sampling.seed.has_value(), "seed");
    sampling.seed = seed->whole_number(UINT64_MAX) + (slot ? slot->index : 0);
  }
  if (const auto noise = members.take({"noise"}, slot)) {
    once(!sampling.noise.empty(), "noise");
    Field::Numbers numbers = noise->numbers(2);
    if (policy.model.steps == 0) policy.check_noise(numbers.values);
    if (numbers.dims != policy.model.noise_dims()) noise->refuse(fmt::to_string(policy.model.noise_dims()));
    sampling.noise = std::move(numbers.values);
  }
  // Other policies ignore this key, as release 0.1.0 did.
  if (const auto elapsed = members.take({"elapsed_steps"}, {}); elapsed && policy.processing.ensemble_coefficient) {
    sampling.elapsed_steps = static_cast<int>(elapsed->whole_number(INT_MAX));
  }
  if (const Message* rtc = members.take_raw("rtc")) {
    once(!sampling.rtc.remaining.empty(), "rtc");
    sampling.rtc = read_continuation(policy, *rtc, slot);
  }
}

}  // namespace

std::string_view short_name(std::string_view camera) {
  constexpr std::string_view kPrefix = "observation.images.";
  return camera.starts_with(kPrefix) ? camera.substr(kPrefix.size()) : camera;
}

Continuation read_continuation(const PolicyDefinition& policy, const Message& rtc, std::optional<Slot> slot) {
  const Processing& processing = policy.processing;
  Members members(rtc, R"("rtc")", "rtc.", {"remaining"});
  const auto whole = members.take({"remaining"}, slot);
  Continuation given{whole ? rows_of(*whole, processing.action_dim) : join_groups(processing, members, slot)};
  const auto delay = members.take({"delay"}, {});
  if (!delay) fail(R"("rtc.delay" is missing)");
  given.delay = static_cast<int>(delay->whole_number(INT_MAX));
  if (const auto mode = members.take({"mode"}, {})) given.mode = mode->text();
  if (const auto schedule = members.take({"schedule"}, {})) given.schedule = ascii_lower(schedule->text());
  if (const auto end = members.take({"execution_horizon"}, {})) {
    given.execution_horizon = static_cast<int>(end->whole_number(INT_MAX));
  }
  if (const auto most = members.take({"max_guidance_weight"}, {})) given.max_guidance_weight = most->number();
  if (!members.left().empty()) {
    fail("{:?} is unknown; it takes remaining, delay, mode, execution_horizon, schedule and max_guidance_weight",
         "rtc." + members.left().begin()->first);
  }
  return given;
}

Query read_query(const PolicyDefinition& policy, const Message& observation, const Message& options,
                 std::optional<Slot> slot) {
  const Processing& processing = policy.processing;
  Members members(observation, "the observation", "", {"video", "images", "state", "language"});
  Members settings(options, R"("options")", "", {});
  Query query;
  for (Members* source : {&members, &settings}) read_sampling(policy, *source, slot, query.sampling);
  if (const auto prompt = members.take(prompt_keys(processing), slot)) query.observation.prompt = prompt->text();
  if (const auto embodiment = members.take({"embodiment"}, {})) query.observation.embodiment = embodiment->text();
  if (const Message* reset = members.take_raw("reset")) {
    // Release 0.1.0 accepted any value under this key, so none is refused.
    query.starts_episode = reset->as<bool>() != nullptr && *reset->as<bool>();
  }
  read_state(processing, observation, members, slot, query);
  read_images(processing, members, slot, query.observation);
  for (const Members* source : {&members, &settings}) {
    for (const auto& [key, value] : source->left()) query.warnings.push_back(fmt::format("{:?} is not used", key));
  }
  return query;
}

}  // namespace sinew
