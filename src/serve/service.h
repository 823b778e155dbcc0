#pragma once

#include "serve/log.h"
#include "serve/scheduler.h"

namespace sinew::serve {

/// The state that the transports share. Its functions are thread-safe.
class Service {
 public:
  /// `replay_flags` are the command-line flags that load the same policy. The reporter must be thread-safe.
  Service(Engine& engine, const Settings& settings, const Reporter& reporter, std::vector<std::string> replay_flags);

  const Checkpoint& checkpoint;
  const Settings& settings;
  Metrics metrics;

  Scheduler& scheduler() { return scheduler_; }

  /// Whether the API key is right. If the server has no key, it accepts any.
  bool accepts(std::string_view api_key) const;

  /// Counts and logs a request that is rejected before the queue, and returns the message for its client.
  std::string reject(Outcome outcome, const std::string& client, const std::string& reason);
  /// Logs a failed request that has already been counted, and returns the message for its client.
  std::string log_failure(const std::string& client, const std::string& reason);

  /// Logs that a client has come or gone, if the settings ask for that.
  void log_event(const std::string& client, const std::string& event);

  void warn_once(const std::string& message) { warn_(message); }

  std::string too_large() const;
  std::string too_many_connections() const;

 private:
  WarnOnce warn_;
  LimitedLog failures_;
  LimitedLog events_;
  std::unique_ptr<Recorder> recorder_;
  Scheduler scheduler_;
};

}  // namespace sinew::serve
