#include "runtime/runner.h"

#include "runtime/model.h"

namespace sinew {

void SessionCache::invalidate() {
  for (auto& [name, camera] : cameras) {
    camera.inputs.reset();
    camera.ticket = 0;
  }
  prefix.inputs.reset();
}

const void* Runner::Call::input(const std::string& name) const {
  return name == kNoiseInput ? std::as_bytes(noise).data() : inputs->feed.tensors.at(name).data();
}

void Runner::for_each_node(
    const ModelInputs& inputs,
    const std::function<void(const graph::Graph&, const graph::Node&, const graph::Counts&)>& visit) const {
  const auto visit_graph = [&](const graph::Graph& graph, const graph::Counts& counts) {
    for (const graph::Node& node : graph.nodes) visit(graph, node, counts);
  };
  const std::vector<const graph::Graph*> all = graphs();
  for (const CameraView& view : inputs.views) visit_graph(*all[0], view.feed.counts);
  for (const graph::Graph* graph : std::span(all).subspan(1)) visit_graph(*graph, inputs.feed.counts);
}

double Runner::count_flops(const ModelInputs& inputs, std::optional<graph::Precision> only) const {
  double flops = 0;
  for_each_node(inputs, [&](const graph::Graph& graph, const graph::Node& node, const graph::Counts& counts) {
    if (!only || only == precision_of(node)) flops += graph::count_flops(graph, node, counts);
  });
  return flops;
}

}  // namespace sinew
