#pragma once

#include <string_view>

namespace sinew::serve {

/// A kind of client, as its first bytes reveal it.
struct ClientKind {
  std::string_view protocol;  ///< The value of --protocol that serves it, or "" if none does.
  std::string_view description;
};

/// Returns an empty description for bytes that are not those of a known client.
inline ClientKind kind_of_client(std::string_view first) {
  if (first.starts_with("GET ")) return {"openpi", "HTTP or WebSocket, as openpi's client does"};
  if (first.starts_with("\xff") && first.size() >= 10 && first[9] == '\x7f') {
    return {"groot", "ZeroMQ, as Isaac-GR00T's client does"};
  }
  if (first.starts_with("PRI *")) {
    return {"", "gRPC, as LeRobot's asynchronous inference did before 0.7; use Sinew's LeRobot plugin instead"};
  }
  if (first.starts_with("\x16\x03")) return {"", "TLS, which this server does not; put a proxy in front of it"};
  // Zenoh sends a length of two bytes, the header of its INIT message, and the version of its protocol.
  if (first.size() >= 4 && first[1] == 0 && (first[2] & 0x1F) == 1 && first[3] == 9) {
    return {"lerobot", "Zenoh, as LeRobot's remote inference does"};
  }
  return {};
}

}  // namespace sinew::serve
