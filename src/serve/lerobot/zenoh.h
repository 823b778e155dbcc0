#pragma once

#include "serve/lerobot/deployment.h"

namespace sinew::serve::lerobot {

/// With an API key, a client gives Zenoh this user name, and the key as its password.
constexpr const char* kZenohUser = "robot";

/// Carries a deployment's messages over Zenoh, which listens on a socket in a private folder.
class Zenoh {
 public:
  Zenoh(Service& service, Contract contract);
  ~Zenoh();

  std::string socket() const;
  /// Sends what is left and disconnects the clients. The scheduler must have drained.
  void close();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sinew::serve::lerobot
