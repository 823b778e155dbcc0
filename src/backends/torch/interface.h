// The boundary between the engine and the torch module. Each may have another compiler and another libstdc++, so only
// plain data crosses it: no string, vector or exception.
#pragma once

#include <cstring>
#include <string_view>
#include <tuple>

#include "backends/torch/program.h"

namespace sinew::aten {

enum class Verb : std::uint8_t {
  list_devices,  ///< Replies with the devices' names.
  check_device,  ///< Takes a Program, and replies with its device's name.
  compile,       ///< Takes a Program, and sets the handle.
  run,           ///< Takes a Call.
  status,        ///< Replies with a Status.
  release,
  compile_loss,  ///< Takes a Program, and sets the handle for the operators sinew::bind and sinew::run.
  stage,         ///< Takes a Call, and uploads the batch that those operators compute.
  release_loss,
};

/// Unless the result is `done`, the reply is an error message.
enum class Result : std::uint8_t { done, refused, failed };

/// The engine's side of a request. A callback that gives false or null has failed, which ends the request.
struct Host {
  void* self;
  bool (*reply)(void* self, const char* bytes, std::size_t size);
  bool (*warn)(void* self, const char* message);
  bool (*progress)(void* self, const char* task, double fraction);
  /// Returns a constant's data, which is valid until the next call and may be unaligned.
  const void* (*load)(void* self, ModelGraph part, graph::ValueId constant);
};

struct Interface {
  const char* digest;  ///< The digest of the module's sources must remain the first member in every version.
  Result (*serve)(Verb verb, void** handle, const char* request, std::size_t size, const Host* host);
};

constexpr const char* kInterfaceSymbol = "sinew_torch_interface";

/// The module compiles against the user's PyTorch with no other library, so it cannot use msgpack.
namespace wire {

// A structured binding stops compiling when a member is added, so none can be forgotten.
// clang-format off
inline auto fields(graph::op::Sinusoid& v) { auto& [a] = v; return std::tie(a); }
inline auto fields(graph::Node& v) { auto& [a, b, c] = v; return std::tie(a, b, c); }
inline auto fields(Axis& v) { auto& [a, b, c] = v; return std::tie(a, b, c); }
inline auto fields(Resampling& v) { auto& [a, b, c, d, e] = v; return std::tie(a, b, c, d, e); }
inline auto fields(ImagePlan& v) { auto& [a, b, c, d, e, f] = v; return std::tie(a, b, c, d, e, f); }
inline auto fields(Net& v) { auto& [a, b, c, d] = v; return std::tie(a, b, c, d); }
inline auto fields(Canvas& v) { auto& [a, b] = v; return std::tie(a, b); }
inline auto fields(Probe& v) { auto& [a, b, c, d, e] = v; return std::tie(a, b, c, d, e); }
inline auto fields(KernelTiming& v) { auto& [a, b, c, d, e] = v; return std::tie(a, b, c, d, e); }
inline auto fields(Program& v) {
  auto& [a, b, c, d, e, f, g, h, i, j, k, l, m] = v;
  return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m);
}
inline auto fields(InputPointers& v) { auto& [a, b] = v; return std::tie(a, b); }
inline auto fields(View& v) { auto& [a, b, c, d, e, f, g] = v; return std::tie(a, b, c, d, e, f, g); }
inline auto fields(Sample& v) { auto& [a, b, c] = v; return std::tie(a, b, c); }
inline auto fields(Call& v) { auto& [a, b, c, d, e, f] = v; return std::tie(a, b, c, d, e, f); }
inline auto fields(Status& v) { auto& [a, b, c, d, e, f, g, h, i, j] = v; return std::tie(a, b, c, d, e, f, g, h, i, j); }
// clang-format on

template <std::size_t kIndex = 0>
void choose(graph::Op& op, std::size_t index) {
  if constexpr (kIndex < std::variant_size_v<graph::Op>) {
    if (index != kIndex) return choose<kIndex + 1>(op, index);
    if (op.index() != kIndex) op.emplace<kIndex>();
  }
}

/// Serialises or deserialises a value, depending on whether `move(address, size)` writes or reads.
template <class Move, class Value>
void transfer(Move& move, Value& value) {
  if constexpr (std::is_trivially_copyable_v<Value>) {
    move(static_cast<void*>(&value), sizeof(value));
  } else if constexpr (std::is_same_v<Value, graph::Op>) {
    std::size_t index = value.index();
    transfer(move, index);
    choose(value, index);
    std::visit([&](auto& op) { transfer(move, op); }, value);
  } else if constexpr (requires { value.resize(0); }) {
    std::size_t size = value.size();
    transfer(move, size);
    value.resize(size);
    if constexpr (std::is_trivially_copyable_v<typename Value::value_type>) {
      if (size != 0) move(static_cast<void*>(value.data()), size * sizeof(typename Value::value_type));
    } else {
      for (auto& item : value) transfer(move, item);
    }
  } else {
    std::apply([&](auto&... field) { (transfer(move, field), ...); }, fields(value));
  }
}

template <class Value>
std::string encode(Value value) {
  std::string bytes;
  auto write = [&](const void* from, std::size_t size) { bytes.append(static_cast<const char*>(from), size); };
  transfer(write, value);
  return bytes;
}

template <class Value>
Value decode(std::string_view bytes) {
  Value value;
  auto read = [&](void* to, std::size_t size) {
    std::memcpy(to, bytes.data(), size);
    bytes.remove_prefix(size);
  };
  transfer(read, value);
  return value;
}

}  // namespace wire
}  // namespace sinew::aten
