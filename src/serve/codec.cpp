#include "serve/codec.h"

#include <bit>
#include <msgpack.hpp>

#include "formats/npy.h"

namespace sinew::serve {
namespace {

using Map = Message::Map;
using List = Message::List;

constexpr const char* kLeRobotMarker = "__lerobot_type__";

std::string_view chars_in(const Message& map, std::string_view key) {
  const Message* member = map.find(key);
  const auto chars = member != nullptr ? member->chars() : std::nullopt;
  if (!chars) fail("an array lacks its {:?}", key);
  return *chars;
}

/// The member must be bytes, which point into the frame. Text is a copy, and would be freed with the map.
std::string_view bytes_in(const Message& map, std::string_view key) {
  const std::string_view bytes = chars_in(map, key);
  if (map.find(key)->as<Message::Bytes>() == nullptr) fail("an array's {:?} must be bytes", key);
  return bytes;
}

Dims shape_in(const Message& map) {
  const Message* shape = map.find("shape");
  if (shape == nullptr || shape->as<List>() == nullptr) fail(R"(an array lacks its "shape")");
  Dims dims;
  for (const Message& axis : *shape->as<List>()) {
    const auto* dim = axis.as<std::uint64_t>();
    if (dim == nullptr) fail("an array's shape holds {}", axis.describe());
    dims.push_back(static_cast<Index>(*dim));
  }
  return dims;
}

/// Builds the message as msgpack's parser goes through it.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): that is how msgpack takes a visitor.
class Builder : public msgpack::null_visitor {
 public:
  Decoded decoded;

  bool visit_nil() { return add({}); }
  bool visit_boolean(bool truth) { return add({truth}); }
  bool visit_positive_integer(std::uint64_t number) { return add({number}); }
  bool visit_negative_integer(std::int64_t number) { return add({number}); }
  bool visit_float32(float number) { return add({static_cast<double>(number)}); }
  bool visit_float64(double number) { return add({number}); }
  bool visit_str(const char* text, std::uint32_t size) { return add({std::string(std::string_view(text, size))}); }
  bool visit_bin(const char* bytes, std::uint32_t size) { return add({Message::Bytes{{bytes, size}}}); }
  static bool visit_ext(const char* /*bytes*/, std::uint32_t /*size*/) {
    fail("msgpack's extension types are refused");
  }

  bool start_array(std::uint32_t size) { return open(size); }
  bool end_array() { return add({close()}); }

  bool start_map(std::uint32_t size) {
    if (size > Message::kMaxKeys) fail("a map is past the limit of {} keys", Message::kMaxKeys);
    return open(2 * Index{size});
  }

  bool end_map() {
    List items = close();
    Map map;
    for (std::size_t i = 0; i < items.size(); i += 2) {
      const auto key = items[i].chars();
      if (!key) fail("a map's key is {}, but must be text", items[i].describe());
      if (std::ssize(*key) > Message::kMaxKeyBytes) fail("a key is past the limit of {} bytes", Message::kMaxKeyBytes);
      if (std::ranges::count(map, *key, &Message::Member::key) > 0) fail("the key {:?} appears twice", *key);
      map.push_back({std::string(*key), std::move(items[i + 1])});
    }
    return add(unwrapped({std::move(map)}));
  }

  static void parse_error(std::size_t /*parsed*/, std::size_t at) {
    fail("the message is not msgpack: see byte {}", at);
  }
  static void insufficient_bytes(std::size_t /*parsed*/, std::size_t /*at*/) { fail("the message is cut off"); }

 private:
  bool open(Index values) {
    if (std::ssize(open_) == Message::kMaxDepth) fail("the message is nested past the limit of {}", Message::kMaxDepth);
    values_ += values;
    if (values_ > Message::kMaxValues) {
      fail("the message is past the limit of {} values; send large data as NumPy arrays", Message::kMaxValues);
    }
    open_.emplace_back();
    return true;
  }

  List close() {
    List items = std::move(open_.back());
    open_.pop_back();
    return items;
  }

  bool add(Message message) {
    (open_.empty() ? decoded.message : open_.back().emplace_back()) = std::move(message);
    return true;
  }

  Message found(ArrayForm form, Array array) {
    decoded.form = form;
    return {std::move(array)};
  }

  /// A JPEG image becomes its bytes, and any other record an array.
  Message from_lerobot(const Message& map) {
    const std::string_view kind = chars_in(map, kLeRobotMarker);
    const std::string_view data = bytes_in(map, "data");
    if (kind == "tensor") {
      const std::string_view order = chars_in(map, "endianness");
      if (order != "little" && order != "big") fail("an array has the endianness {:.20?}", order);
      const std::string type = fmt::format("{}{}", order == "big" ? '>' : '<', chars_in(map, "dtype"));
      return found(ArrayForm::lerobot, Array::over(data, type, shape_in(map)));
    }
    if (kind != "rgb") fail("a record has the unknown type {:.20?}", kind);
    if (chars_in(map, "channel_order") != "RGB" || chars_in(map, "dtype") != "uint8") {
      fail("an image must be RGB in uint8");
    }
    const std::string_view encoding = chars_in(map, "encoding");
    if (encoding == "jpeg") return {Message::Bytes{data}};
    if (encoding != "raw") fail("an image has the encoding {:.20?}, but must be raw or jpeg", encoding);
    return found(ArrayForm::lerobot, Array::over(data, "uint8", shape_in(map)));
  }

  /// Decodes a map that encodes a NumPy array or scalar. Any other map is returned unchanged.
  Message unwrapped(Message map) {
    if (map.find("__ndarray__") != nullptr) {
      // Datetime arrays are unused, so they stay maps.
      if (chars_in(map, "dtype").find_first_of("Mm") == 1) return map;
      return found(ArrayForm::openpi, Array::over(bytes_in(map, "data"), chars_in(map, "dtype"), shape_in(map)));
    }
    if (const Message* scalar = map.find("data"); scalar != nullptr && map.find("__npgeneric__") != nullptr) {
      return *scalar;
    }
    if (map.find("__ndarray_class__") != nullptr) {
      return found(ArrayForm::npy, blaming("as_npy", [&] { return parse_npy(bytes_in(map, "as_npy")); }));
    }
    if (map.find(kLeRobotMarker) != nullptr) return from_lerobot(map);
    if (map.find("nd") == nullptr || map.find("data") == nullptr) return map;
    const std::string_view kind = map.find("kind") != nullptr ? chars_in(map, "kind") : "";
    const std::string type = kind.empty() ? std::string(chars_in(map, "type")) : fmt::format("|{}", kind.substr(0, 1));
    const Dims dims = map.find("shape") != nullptr ? shape_in(map) : Dims();
    return found(ArrayForm::msgpack_numpy, Array::over(bytes_in(map, "data"), type, dims));
  }

  std::vector<List> open_;
  Index values_ = 0;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

class Writer {
 public:
  explicit Writer(ArrayForm form) : form_(form) {}

  std::string finish() { return std::move(out_.bytes); }
  void put(const Message& message) {
    std::visit([this](const auto& value) { this->put_value(value); }, message.value);
  }

 private:
  struct Out {
    std::string bytes;
    void write(const char* data, std::size_t size) { bytes.append(data, size); }
  };

  void put_value(std::monostate /*nil*/) { packer_.pack_nil(); }
  void put_value(bool truth) { truth ? packer_.pack_true() : packer_.pack_false(); }
  void put_value(std::uint64_t number) { packer_.pack_uint64(number); }
  void put_value(std::int64_t number) { packer_.pack_int64(number); }
  void put_value(const std::string& text) { packer_.pack_str(text.size()).pack_str_body(text.data(), text.size()); }
  void put_value(Message::Bytes bytes) {
    packer_.pack_bin(bytes.view.size()).pack_bin_body(bytes.view.data(), bytes.view.size());
  }

  /// Writes a double by hand, because msgpack's packer would write 2.0 as an integer.
  void put_value(double number) {
    const auto bits = std::bit_cast<std::uint64_t>(number);
    out_.bytes += '\xcb';
    for (int shift = 56; shift >= 0; shift -= 8) out_.bytes += static_cast<char>(bits >> shift);
  }

  void put_value(const List& list) {
    packer_.pack_array(list.size());
    for (const Message& item : list) put(item);
  }

  void put_value(const Map& map, bool keys_are_bytes = false) {
    packer_.pack_map(map.size());
    for (const auto& [key, value] : map) {
      keys_are_bytes ? put_value(Message::Bytes{key}) : put_value(key);
      put(value);
    }
  }

  void put_value(const Array& array) {
    const std::string bytes = form_ == ArrayForm::npy ? encode_npy(array) : array.bytes();
    const Message data{Message::Bytes{bytes}};
    Message shape{List()};
    for (const Index dim : array.dims) std::get<List>(shape.value).push_back({dim});
    switch (form_) {
      case ArrayForm::openpi:
        return put_value({{"__ndarray__", {true}}, {"data", data}, {"dtype", {array.type()}}, {"shape", shape}}, true);
      case ArrayForm::lerobot:
        ensure(array.type() == "<f4", "LeRobot's client gets only float32 arrays");
        return put_value({{kLeRobotMarker, {std::string("tensor")}},
                          {"dtype", {std::string("float32")}},
                          {"shape", shape},
                          {"endianness", {std::string("little")}},
                          {"data", data}},
                         false);
      case ArrayForm::npy:
        return put_value({{"__ndarray_class__", {true}}, {"as_npy", data}}, false);
      case ArrayForm::msgpack_numpy:
        return put_value({{"nd", {true}},
                          {"type", {array.type()}},
                          {"kind", {Message::Bytes{""}}},
                          {"shape", shape},
                          {"data", data}},
                         true);
    }
  }

  ArrayForm form_;
  Out out_;
  msgpack::packer<Out> packer_{out_};
};

}  // namespace

Decoded decode(std::string_view bytes) {
  Builder builder;
  std::size_t end = 0;
  if (!msgpack::parse(bytes.data(), bytes.size(), end, builder)) fail("the message is not msgpack");
  if (end != bytes.size()) fail("the message is not msgpack, or {} bytes follow it", bytes.size() - end);
  return std::move(builder.decoded);
}

std::string encode(const Message& message, ArrayForm form) {
  Writer writer(form);
  writer.put(message);
  return writer.finish();
}

}  // namespace sinew::serve
