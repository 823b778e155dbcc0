#include "serve/zmtp.h"

#include "base/error.h"

namespace sinew::serve::zmtp {
namespace {

using namespace std::string_view_literals;

constexpr int kMore = 1;
constexpr int kLong = 2;
constexpr int kCommand = 4;

constexpr std::size_t kMaxEnvelopeFrames = 7;
constexpr Index kMaxEnvelopeFrameBytes = 255;
constexpr Index kMaxCommandBytes = 65536;
constexpr Index kDiscardBytes = 65536;
/// A message of up to this many times the limit is read to its end, so that its client can be told why it is refused.
constexpr Index kSlack = 4;

void append_frame(std::string& out, int flags, std::string_view bytes) {
  const bool is_long = bytes.size() > 255;
  out += static_cast<char>(flags | (is_long ? kLong : 0));
  for (int shift = is_long ? 56 : 0; shift >= 0; shift -= 8) out += static_cast<char>(bytes.size() >> shift);
  out += bytes;
}

}  // namespace

std::string handshake() {
  std::string bytes("\xff\0\0\0\0\0\0\0\x01\x7f\x03\x01NULL"sv);
  bytes.resize(64);
  append_frame(bytes, kCommand, "\x05READY\x0bSocket-Type\0\0\0\x06ROUTER\x08Identity\0\0\0\0"sv);
  return bytes;
}

std::string encode_message(const Envelope& envelope, std::string_view body) {
  std::string bytes;
  for (const std::string& frame : envelope) append_frame(bytes, kMore, frame);
  append_frame(bytes, 0, body);
  return bytes;
}

std::string encode_pong(const Event& ping) {
  std::string bytes;
  append_frame(bytes, kCommand, "\x04PONG" + std::string(ping.body));
  return bytes;
}

std::span<char> Reader::room() {
  if (part_ != Part::frame) return std::span(head_).subspan(received_, wanted_ - received_);
  const Index left = wanted_ - received_;
  if (is_discarding_) return {frame_.get(), static_cast<std::size_t>(std::min(left, kDiscardBytes))};
  return {frame_.get() + received_, static_cast<std::size_t>(left)};
}

std::optional<Event> Reader::commit(Index count) {
  received_ += count;
  if (part_ == Part::greeting && received_ > 0 && head_[0] != '\xff') fail("the client does not speak ZeroMQ");
  if (part_ == Part::greeting && received_ > 10 && head_[10] < 3) fail("the client's ZeroMQ is older than version 4");
  if (received_ < wanted_) return std::nullopt;
  if (part_ == Part::frame) return finish_frame();
  if (part_ == Part::greeting) {
    if (std::string_view(&head_[12], 5) != "NULL\0"sv) fail("the client asks for a ZeroMQ security mechanism");
    part_ = Part::header;
    wanted_ = 2;
    received_ = 0;
    return std::nullopt;
  }
  if (part_ == Part::header && (head_[0] & kLong) != 0) {
    part_ = Part::long_header;
    wanted_ = 9;
    return std::nullopt;
  }
  std::uint64_t size = 0;
  for (Index i = 1; i < wanted_; ++i) size = size << 8 | static_cast<std::uint8_t>(head_[i]);
  return start_frame(size);
}

std::optional<Event> Reader::start_frame(std::uint64_t size) {
  const bool is_command = (head_[0] & kCommand) != 0;
  if (!is_command && !is_ready_) fail("the client sent a message before ZeroMQ's handshake");
  if (std::cmp_greater(size, is_command ? kMaxCommandBytes : kSlack * max_body_bytes_ - message_bytes_)) {
    fail("the message is far larger than the limit set by --max-message");
  }
  const auto bytes = static_cast<Index>(size);
  if (!is_command && !fault_) {
    if ((head_[0] & kMore) == 0) {
      if (bytes > max_body_bytes_) fault_ = Event::Kind::too_large;
    } else if (bytes > kMaxEnvelopeFrameBytes || envelope_.size() == kMaxEnvelopeFrames) {
      fault_ = Event::Kind::too_many_frames;
    }
  }
  if (!is_command) message_bytes_ = std::min(kSlack * max_body_bytes_, message_bytes_ + bytes);
  is_discarding_ = !is_command && fault_;
  // The memory is left untouched, so a frame takes only as much as has arrived.
  frame_ = std::make_shared_for_overwrite<char[]>(is_discarding_ ? std::min(bytes, kDiscardBytes) : bytes);
  part_ = Part::frame;
  wanted_ = bytes;
  received_ = 0;
  return bytes == 0 ? finish_frame() : std::nullopt;
}

std::optional<Event> Reader::finish_frame() {
  const std::shared_ptr<char[]> owner = std::exchange(frame_, nullptr);
  const std::string_view frame(owner.get(), is_discarding_ ? 0 : wanted_);
  part_ = Part::header;
  wanted_ = 2;
  received_ = 0;
  if ((head_[0] & kCommand) != 0) {
    std::optional<Event> event = read_command(frame);
    if (event) event->owner = owner;
    return event;
  }
  if ((head_[0] & kMore) != 0) {
    if (!fault_) envelope_.emplace_back(frame);
    return std::nullopt;
  }
  message_bytes_ = 0;
  if (fault_ == Event::Kind::too_many_frames) envelope_ = {""};
  return Event{std::exchange(fault_, std::nullopt).value_or(Event::Kind::message), std::exchange(envelope_, {}), owner,
               frame};
}

std::optional<Event> Reader::read_command(std::string_view command) {
  // A ping has a time to live of two bytes, and then up to 16 that the answer repeats.
  if (command.starts_with("\x04PING") && command.size() >= 7) {
    return Event{.kind = Event::Kind::ping, .body = command.substr(7, 16)};
  }
  if (std::exchange(is_ready_, true)) return std::nullopt;
  const auto is_a = [&](std::string_view type) {
    return command.find(fmt::format("{}{}{}", "\0\0\0"sv, static_cast<char>(type.size()), type)) !=
           std::string_view::npos;
  };
  if (!command.starts_with("\x05READY") || !(is_a("REQ") || is_a("DEALER") || is_a("ROUTER"))) {
    fail("the client's ZeroMQ socket must be a REQ or a DEALER");
  }
  return Event{Event::Kind::ready};
}

}  // namespace sinew::serve::zmtp
