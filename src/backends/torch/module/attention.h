#pragma once

#include "backends/torch/module/operators.h"
#include "backends/torch/module/values.h"

namespace sinew::aten {

/// Lowers a net's attention nodes. All nodes whose keys start with the same segment share one buffer, which is the KV
/// cache. A segment is written only if it is not there yet, so each denoising step rewrites only its own rows.
class AttentionLowering {
 public:
  AttentionLowering(Values& values, Operators& operators, const Device& device);

  /// Whether this node is a Rope that is fused into the Attention that reads it, which then rotates the queries and
  /// keys and fills the cache in one operation.
  bool absorbs(const graph::Node& node) const { return absorbed_.contains(node.outputs[0]); }

  void lower(const graph::Node& node, const graph::op::Attention& attention);
  void lower(const graph::Node& node, const graph::op::Scores& scores);
  void lower(const graph::Node& node, const graph::op::Mix& mix);
  void lower(const graph::Node& node, const graph::op::DroppingAttention& attention);

 private:
  using Slot = Tape::Slot;
  using Ids = std::span<const graph::ValueId>;

  struct Cache {
    Slot buffer = Tape::kNoSlot;
    std::vector<graph::ValueId> segments;
  };

  struct Cached {
    Slot all;
    Slot last;  ///< The last segment's slice of the cache.
  };

  Cached cached(Ids segments, at::ScalarType type, bool writes_last);
  Slot hidden_from(Ids keys, bool causal);
  Slot hidden_from_joined(Ids keys, bool causal);

  Values& values_;
  Operators& operators_;
  const Device& device_;
  std::map<graph::ValueId, const graph::Node*> absorbed_;
  std::map<graph::ValueId, Index> capacities_;  ///< Each cache's size in rows, keyed by its first segment.
  std::map<std::pair<graph::ValueId, at::ScalarType>, Cache> caches_;
  std::map<std::vector<graph::Length>, Slot> causal_masks_;
  std::map<std::tuple<Slot, Index, at::ScalarType>, Slot> masks_;
};

}  // namespace sinew::aten
