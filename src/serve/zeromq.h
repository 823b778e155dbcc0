#pragma once

#include "serve/port.h"
#include "serve/service.h"

namespace sinew::serve {

/// Isaac-GR00T's protocol, on a thread of its own. A ROUTER stands in for its REP, so that it can answer one client
/// while it computes for another.
class ZeroMq {
 public:
  /// `on_kill` is called on that thread.
  ZeroMq(Service& service, Port& port, std::function<void()> on_kill);
  /// Sends the replies that are ready. The scheduler must have drained.
  ~ZeroMq();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sinew::serve
