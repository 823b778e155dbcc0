#pragma once

#include "serve/port.h"
#include "serve/service.h"

namespace sinew::serve {

/// The main thread's loop: /healthz and /metrics, the robots' connections, and the signals that end the server.
class Web {
 public:
  explicit Web(Service& service);
  ~Web();

  void listen(Port& port, bool takes_robots);
  /// For LeRobot's protocol, says where Zenoh listens. `close` must close Zenoh, and is called after the last reply.
  void relay_to(std::string zenoh_socket, std::function<void()> close);

  /// Runs until SIGTERM, SIGINT or `stop`, and then answers the pending requests. If the device fails, it stops in the
  /// same way and throws that failure.
  void run();
  /// Begins the shutdown. Any thread may call it.
  void stop();
  /// Sets a callback that runs once when the shutdown begins, with the signal or else SIGTERM. Set it before `run`.
  void on_stopping(std::function<void(int)> callback);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sinew::serve
