// Graph capture, shared between CUDAGraph and NPUGraph, which have the same interface.
#pragma once

#include "backends/torch/module/vendor.h"

namespace sinew::aten {

/// `mode` should restrict the rules of capture to this thread. `abandon` cleans up after a capture that could not be
/// ended.
template <class Graph, class Pool, class Mode>
Replay capture_with(std::unique_ptr<Graph> graph, Pool pool, Mode mode, const std::function<void()>& work,
                    const std::function<void()>& abandon) {
  graph->capture_begin(pool, mode);
  std::exception_ptr thrown;
  try {
    work();
  } catch (...) {
    thrown = std::current_exception();
  }
  try {
    graph->capture_end();
  } catch (...) {
    if (!thrown) thrown = std::current_exception();
    // Leak the graph, because the allocator may still point to it.
    std::ignore = graph.release();
    abandon();
  }
  if (thrown) std::rethrow_exception(thrown);
  const std::shared_ptr<Graph> shared = std::move(graph);
  return {[shared] { shared->replay(); }, shared.get()};
}

}  // namespace sinew::aten
