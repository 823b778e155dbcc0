#pragma once

#include <string>

#include "graph/backend.h"

namespace sinew::aten {

/// Runs any graph through the torch module, padded to its limits, with its inputs and outputs on the host.
class Backend final : public graph::Backend {
 public:
  Backend(std::string device, int threads, graph::Backend& host)
      : device_(std::move(device)), threads_(threads), host_(host) {}

  std::unique_ptr<graph::Plan> compile(const graph::Graph& graph, Index max_batch, const Reporter& reporter) override;
  graph::Backend& for_constants() override { return host_; }

 private:
  std::string device_;
  int threads_;
  graph::Backend& host_;
};

}  // namespace sinew::aten
