#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "formats/array.h"
#include "formats/json.h"

namespace sinew {

/// Plain data as clients hand it over: by msgpack, as a Python dict or as JSON. Arrays and bytes are only views.
struct Message {
  static constexpr Index kMaxDepth = 16;
  static constexpr Index kMaxValues = 65536;
  static constexpr Index kMaxKeys = 1024;
  static constexpr Index kMaxKeyBytes = 256;

  struct Bytes {
    std::string_view view;
  };
  using List = std::vector<Message>;
  struct Member;
  using Map = std::vector<Member>;

  /// Readers give a signed integer only for a negative one.
  std::variant<std::monostate, bool, std::uint64_t, std::int64_t, double, std::string, Bytes, Array, List, Map> value;

  static Message of(const Json& json);

  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&value);
  }

  bool is_nil() const { return value.index() == 0; }
  /// A map's member. Null if it is absent or nil, or if this is no map.
  const Message* find(std::string_view key) const;
  /// Of text or of bytes.
  std::optional<std::string_view> chars() const;
  /// For errors: "a list of 3", "an array of <f4 with the shape [2, 8]".
  std::string describe() const;
};

struct Message::Member {
  std::string key;
  Message value;
};

}  // namespace sinew
