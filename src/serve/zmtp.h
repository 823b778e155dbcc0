// ZMTP 3, the wire format of ZeroMQ, as far as a ROUTER socket with no security mechanism needs it.
//
// libzmq is not used, because it holds all frames of a message, however many, before its user sees any.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/numbers.h"

namespace sinew::serve::zmtp {

/// The frames before a message's body, which route the reply back to its client.
using Envelope = std::vector<std::string>;

/// Returns the server's greeting and its READY command.
std::string handshake();
std::string encode_message(const Envelope& envelope, std::string_view body);

/// What a client's bytes amount to.
struct Event {
  enum class Kind : std::uint8_t { ready, ping, message, too_large, too_many_frames };

  Kind kind;
  Envelope envelope;
  std::shared_ptr<const void> owner;  ///< This owns the body.
  std::string_view body;
};

/// Returns the answer to a ping.
std::string encode_pong(const Event& ping);

/// Parses the bytes from one client. It holds at most one body and a short envelope, and discards anything past that.
class Reader {
 public:
  explicit Reader(Index max_body_bytes) : max_body_bytes_(max_body_bytes) {}

  /// Returns where the next bytes must go.
  std::span<char> room();
  /// Parses the `count` bytes that the caller has written into `room()`, and returns an event if they complete one.
  /// Throws Error if the client breaks the protocol or a size limit, and the caller must then close the connection.
  std::optional<Event> commit(Index count);

  Index held_bytes() const { return part_ == Part::frame && !is_discarding_ ? received_ : 0; }

 private:
  enum class Part : std::uint8_t { greeting, header, long_header, frame };

  std::optional<Event> start_frame(std::uint64_t size);
  std::optional<Event> finish_frame();
  std::optional<Event> read_command(std::string_view command);

  Index max_body_bytes_;
  Part part_ = Part::greeting;
  std::array<char, 64> head_{};
  Index wanted_ = 64;
  Index received_ = 0;
  std::shared_ptr<char[]> frame_;
  bool is_discarding_ = false;
  bool is_ready_ = false;

  Envelope envelope_;
  std::optional<Event::Kind> fault_;  ///< The current message has this fault, so the rest of it is discarded.
  Index message_bytes_ = 0;
};

}  // namespace sinew::serve::zmtp
