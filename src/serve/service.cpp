#include "serve/service.h"

#include <openssl/crypto.h>

#include "base/terminal.h"
#include "base/text.h"

namespace sinew::serve {

Service::Service(Engine& engine, const Settings& settings, const Reporter& reporter,
                 std::vector<std::string> replay_flags)
    : checkpoint(engine.checkpoint()),
      settings(settings),
      metrics(engine.alarms()),
      warn_(reporter),
      failures_(20, "errors", [reporter](const std::string& line) { reporter.warn(line); }),
      events_(100, "connections", [](const std::string& line) { note(line + "\n"); }),
      recorder_(settings.record.empty()
                    ? nullptr
                    : std::make_unique<Recorder>(settings.record, checkpoint, std::move(replay_flags), warn_)),
      scheduler_(engine, settings, metrics, warn_, recorder_.get()) {}

bool Service::accepts(std::string_view api_key) const {
  const std::string& wanted = settings.api_key;
  return wanted.empty() ||
         (api_key.size() == wanted.size() && CRYPTO_memcmp(api_key.data(), wanted.data(), wanted.size()) == 0);
}

std::string Service::reject(Outcome outcome, const std::string& client, const std::string& reason) {
  metrics.count(outcome);
  return log_failure(client, reason);
}

std::string Service::log_failure(const std::string& client, const std::string& reason) {
  std::string text = as_utf8(reason);
  failures_(fmt::format("{}: {}", client, text));
  return text;
}

void Service::log_event(const std::string& client, const std::string& event) {
  if (settings.logs_connections) events_(fmt::format("{}: {}", client, event));
}

std::string Service::too_large() const {
  return fmt::format("the message is larger than {} MiB, the limit set by the server's --max-message",
                     settings.max_message_mib);
}

std::string Service::too_many_connections() const {
  return fmt::format("the server has {} clients, the limit set by --max-connections", settings.max_connections);
}

}  // namespace sinew::serve
