#pragma once

#include "serve/lerobot/messages.h"
#include "serve/service.h"

namespace sinew::serve::lerobot {

/// The sessions of one deployment, whatever carries their messages. It is thread-safe.
class Deployment {
 public:
  using Publish = std::function<void(const std::string& key, const std::string& bytes)>;

  /// `publish` is called on any thread, until the scheduler has drained.
  Deployment(Service& service, Contract contract, Publish publish);

  /// These are the keys under which clients find the deployment, and this run of the server.
  std::string key() const { return "lerobot/inference/v1/deployments/" + contract_.deployment; }
  std::string instance_key() const { return key() + "/instances/" + instance_; }

  /// Answers a query on a key that ends in describe, open or control. Returns nothing if it cannot be read.
  std::optional<std::string> answer(std::string_view key, std::string_view bytes);
  /// Takes a message on a session's key that ends in obs or language/request.
  void receive(std::string_view key, const std::shared_ptr<const void>& owner, std::string_view bytes);
  /// Notes that the client of the session in this key has appeared or gone.
  void note_presence(std::string_view key, bool is_present);

 private:
  struct Session {
    std::string name;  ///< The log and the records call the client this.
    std::string mode;
    std::uint64_t generation = 0;
    std::optional<std::uint64_t> sequence;
    std::optional<std::uint64_t> cursor;  ///< The robot had executed this many actions at its last observation.
    std::shared_ptr<Histories> histories = std::make_shared<Histories>();
    std::shared_ptr<Job> job;
    std::optional<Stopwatch> absent_for = Stopwatch();
  };

  /// Runs `work`, and returns an error reply if it throws.
  std::optional<std::string> attempt(std::string_view key, std::string_view bytes,
                                     const std::function<std::optional<std::string>(const Envelope&)>& work);
  std::string session_in(std::string_view key) const;
  Session& session_of(std::string_view key, const Envelope& request);
  Message::Map describe() const;
  std::string open(const Envelope& request);
  std::string control(Session& session, const Envelope& request);
  void observe(Session& session, const Envelope& request, const std::shared_ptr<Job>& job);
  void close(const std::string& id, const std::string& reason);

  Service& service_;
  Contract contract_;
  Publish publish_;
  std::string instance_;
  std::mutex mutex_;
  std::map<std::string, Session> sessions_;
};

}  // namespace sinew::serve::lerobot
