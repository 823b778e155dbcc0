// Some values reach the linear layer that reads them without a round trip through memory in float32.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace sinew::cpu {

struct Handover {
  const graph::Node* reader = nullptr;  ///< Only this linear layer gets the value by handover.
  /// If this is set, the linear layer computes this norm itself, one row at a time, just before it packs the row.
  const graph::Node* norm = nullptr;
  /// Whether the value is stored in bf16. Only layers in a lower precision write and read such a value.
  bool is_narrow = false;
  bool has_other_readers = false;
};

/// Returns how each value is handed over, by its id.
std::vector<Handover> plan_handovers(const graph::Graph& graph);

}  // namespace sinew::cpu
