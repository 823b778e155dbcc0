#pragma once

#include <initializer_list>
#include <vector>

#include "graph/graph.h"

namespace sinew::graph {

/// Matches patterns of nodes, and removes those that a fused node has absorbed.
class Rewriter {
 public:
  /// Calls `rewrite(rewriter, node)` on each node in order. It may change that node and earlier ones.
  template <class Rewrite>
  static void apply(Graph& graph, const Rewrite& rewrite) {
    Rewriter rewriter(graph);
    for (Node& node : graph.nodes) rewrite(rewriter, node);
    std::erase_if(graph.nodes, [](const Node& node) { return node.outputs.empty(); });
  }

  /// Returns the node that computes `id` if it is of this kind, and otherwise null.
  template <class Kind>
  Node* producer(ValueId id) const {
    Node* node = id == kNone ? nullptr : producers_[id];
    return node != nullptr && node->as<Kind>() != nullptr ? node : nullptr;
  }

  /// Works like `producer`, but also requires that `id` has a single reader, so that the value can be fused away.
  template <class Kind>
  Node* private_producer(ValueId id) const {
    return id != kNone && readers_[id] == 1 ? producer<Kind>(id) : nullptr;
  }

  /// Counts the readers that `id` had before the pass.
  int readers(ValueId id) const { return readers_[id]; }

  /// Replaces `place` with `fused`, and removes the `absorbed` nodes.
  void replace(Node& place, Node fused, std::initializer_list<Node*> absorbed) {
    for (Node* node : absorbed) {
      if (node == nullptr) continue;
      for (const ValueId id : node->outputs) producers_[id] = nullptr;
      node->outputs.clear();
    }
    place = std::move(fused);
    for (const ValueId id : place.outputs) producers_[id] = &place;
  }

 private:
  explicit Rewriter(Graph& graph) : producers_(graph.values.size()), readers_(graph.values.size()) {
    for (Node& node : graph.nodes) {
      for (const ValueId id : node.outputs) producers_[id] = &node;
      for (const ValueId id : node.inputs) {
        if (id != kNone) ++readers_[id];
      }
    }
    for (const ValueId id : graph.outputs) ++readers_[id];
  }

  std::vector<Node*> producers_;
  std::vector<int> readers_;
};

}  // namespace sinew::graph
