#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"
#include "graph/ops.h"

namespace sinew::graph {

/// An index into Graph::values. Passes never renumber, so a value keeps its id and its name.
using ValueId = int;
constexpr ValueId kNone = -1;

struct Shape {
  Length rows;
  Index cols = 0;
  /// Whether each sample has its own matrix. If not, the batch shares one.
  bool batched = false;
  /// The type is f32, or i32 for ids. A constant's tensor may be stored in another type.
  DType dtype = DType::f32;
  auto operator<=>(const Shape&) const = default;
};

struct ValueInfo {
  Shape shape;
  /// The checkpoint's module path, where the value is a weight or a module's result.
  std::string name;
  Tensor constant;
};

struct Node {
  Op op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;

  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&op);
  }

  /// Returns the precision of a node that multiplies by weights, and nothing for any other node.
  std::optional<Precision> weights_precision() const {
    if (const auto* linear = as<op::Linear>()) return linear->precision;
    if (const auto* gated = as<op::GatedLinear>()) return gated->precision;
    if (const auto* convolution = as<op::Convolution>()) return convolution->precision;
    return std::nullopt;
  }

  /// Returns the weights that the node multiplies by, if any. Among its inputs, each is followed by its bias.
  std::vector<ValueId> weights() const {
    if (as<op::Convolution>() != nullptr) return {inputs[1]};
    std::vector<ValueId> ids;
    for (std::size_t i = 1; i < inputs.size() && weights_precision(); i += 2) ids.push_back(inputs[i]);
    return ids;
  }
};

/// A computation on a batch of samples. The nodes are in topological order.
struct Graph {
  /// Each variable ranges from 1 to its limit.
  Counts limits{};
  std::vector<ValueInfo> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  /// Calls usually stay far below the limits, so a plan should take its memory only as it is needed.
  bool has_generous_limits = false;
  /// Even between two layers in a lower precision, values must be stored in float32.
  bool keeps_float_values = false;

  const Shape& shape(ValueId id) const { return values[id].shape; }
  bool is_constant(ValueId id) const { return static_cast<bool>(values[id].constant); }
  Index max_rows(ValueId id) const { return shape(id).rows.at(limits); }
  /// Returns the first value of that name, or kNone.
  ValueId find(std::string_view name) const;
};

/// Returns the total number of keys in these segments, which is the most that one query can see.
Index key_count(const Graph& graph, std::span<const ValueId> segments, const Counts& counts);

/// Returns the precision of a node's matmuls. Every other node computes in float32.
Precision precision_of(const Node& node);

/// Counts the FLOPs of a node's matmuls for one sample, two for each multiply-add.
double count_flops(const Graph& graph, const Node& node, const Counts& counts);
/// Counts the bytes of a matmul's weights in its precision. In float32, they keep the type in which they are stored.
Index count_weight_bytes(const Graph& graph, const Node& node);

}  // namespace sinew::graph
