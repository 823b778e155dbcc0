#pragma once

#include <optional>
#include <string>

#include "base/file.h"

namespace sinew::serve {

struct Settings {
  std::string protocol;  ///< The protocol is "openpi", "groot" or "lerobot".
  std::string host = "127.0.0.1";
  std::optional<int> port;  ///< The default is the protocol's usual port, and 0 picks any free port.
  std::optional<int> metrics_port;
  std::string api_key;
  std::optional<std::string> default_prompt;
  std::string record;
  bool logs_connections = false;

  int max_batch = 4;
  int max_connections = 64;
  int max_queue = 64;
  int max_message_mib = 32;
  int timeout_seconds = 60;

  Index max_message_bytes() const { return max_message_mib * kMiB; }
};

}  // namespace sinew::serve
