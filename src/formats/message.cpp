#include "formats/message.h"

#include <fmt/ranges.h>

namespace sinew {

Message Message::of(const Json& json) {
  if (json.is_null()) return {};
  if (json.is_boolean()) return {json.boolean()};
  if (json.is_string()) return {json.string()};
  if (json.is_list()) {
    List list;
    for (const Json& item : json.items()) list.push_back(of(item));
    return {std::move(list)};
  }
  if (json.is_object()) {
    Map map;
    for (const auto& [key, member] : json.members()) map.emplace_back(key, of(member));
    return {std::move(map)};
  }
  const double number = json.number();
  if (!json.is_integer() || std::abs(number) > 0x1p53) return {number};
  return number < 0 ? Message{static_cast<std::int64_t>(number)} : Message{static_cast<std::uint64_t>(number)};
}

const Message* Message::find(std::string_view key) const {
  const Map* map = as<Map>();
  if (map == nullptr) return nullptr;
  const auto found = std::ranges::find(*map, key, &Member::key);
  return found == map->end() || found->value.is_nil() ? nullptr : &found->value;
}

std::optional<std::string_view> Message::chars() const {
  if (const auto* text = as<std::string>()) return *text;
  if (const auto* bytes = as<Bytes>()) return bytes->view;
  return std::nullopt;
}

std::string Message::describe() const {
  if (const auto* array = as<Array>()) {
    return fmt::format("an array of {} with the shape {}", array->type(), array->dims);
  }
  if (const auto* list = as<List>()) return fmt::format("a list of {}", list->size());
  if (const auto* number = as<std::uint64_t>()) return fmt::to_string(*number);
  if (const auto* number = as<std::int64_t>()) return fmt::to_string(*number);
  if (const auto* number = as<double>()) return fmt::format("{:#}", *number);
  if (const auto* truth = as<bool>()) return fmt::to_string(*truth);
  if (as<Map>() != nullptr) return "a map";
  return is_nil() ? "nil" : (as<Bytes>() != nullptr ? "bytes" : "text");
}

}  // namespace sinew
