#pragma once

#include "serve/port.h"
#include "serve/service.h"

namespace sinew::serve {

/// The main thread's loop: /healthz and /metrics, openpi's WebSocket, and the signals that end the server.
class Web {
 public:
  explicit Web(Service& service);
  ~Web();

  void listen(Port& port, bool takes_robots);

  /// Until SIGTERM, SIGINT or `stop`, and then until all that was asked is answered. A device's failure also
  /// ends it, and is thrown.
  void run();
  /// From any thread.
  void stop();
  /// Called once, when it begins to stop, with the signal or else SIGTERM. Set it before `run`.
  void on_stopping(std::function<void(int)> callback);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sinew::serve
