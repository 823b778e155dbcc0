// The messages of LeRobot 0.7's remote inference.
#pragma once

#include <functional>

#include "serve/job.h"
#include "serve/lerobot/contract.h"

namespace sinew::serve::lerobot {

/// An error with one of LeRobot's codes, such as "stale". Any other Error has the code "malformed".
class Refusal : public Error {
 public:
  Refusal(const char* code, const std::string& message) : Error(message), code_(code) {}
  const char* code() const { return code_; }

 private:
  const char* code_;
};

/// The fields that tie a reply to its request.
struct Header {
  std::string instance;
  std::string session;
  std::uint64_t generation = 0;
  std::string request;

  std::string reply(std::string_view type, Message::Map body) const;
  std::string error(std::string_view code, const std::string& message) const;
};

struct Envelope {
  /// The body points into `bytes`. Throws Error if the request has no header that a reply could repeat.
  explicit Envelope(std::string_view bytes);

  /// Throws a Refusal unless the request has this type, in the version that the server speaks.
  void expect(std::string_view wanted_type) const;
  /// These read a required member of the body.
  const Message& member(const char* key) const;
  std::string text(const char* key) const;
  std::uint64_t whole_number(const char* key) const;

  Header header;
  std::uint64_t version = 0;
  std::string type;
  Message body;
};

Message::Map descriptor(const Contract& contract, const std::string& instance, Index max_message_bytes,
                        bool is_available);

/// Checks an `open` request against the contract, and returns its mode.
std::string check_open(const Contract& contract, const Envelope& request);

using Warn = std::function<void(const std::string&)>;

/// Fills in a job from an observation.
void read_observation(const Contract& contract, const std::string& mode, const Envelope& request, Job& job,
                      const Warn& warn);

/// Returns the members of an observation that its reply must repeat.
Message::Map context_of(const Envelope& request);

/// Completes that context to the reply for a job that succeeded.
Message::Map action_reply(const Contract& contract, const std::string& mode, Message::Map context, const Job& job);

}  // namespace sinew::serve::lerobot
