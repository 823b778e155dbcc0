// The operators and graph capture that a device offers beyond plain ATen. Each vendor's library fills in a Vendor.
#pragma once

#include <ATen/ATen.h>

#include <functional>
#include <memory>
#include <span>

#include "graph/ops.h"

#define SINEW_EXPORT __attribute__((visibility("default")))

namespace sinew::aten {

using Tensors = std::vector<at::Tensor>;

// These are the operations that can be fused. A tensor is [batch or 1, rows or 1, columns] unless its comment says
// otherwise, and may be a strided view. An operand marked `?` may be undefined.

/// Computes activation(x * weight^T + bias?), where x is [rows, in].
struct Matmul {
  static constexpr const char* kName = "matmul";

  at::Tensor x, weight, bias;
  graph::Activation activation;

  /// The bias is not fused in float32 on CUDA, because cuBLASLt would use TF32 if the process allows that anywhere.
  bool fuses_bias() const { return bias.defined() && (!x.is_cuda() || x.scalar_type() != at::kFloat); }
  Tensors operands() const { return {x, weight, bias}; }
  int variant() const { return static_cast<int>(activation); }
};

/// Computes activation(the left half) * the right half.
struct Gating {
  static constexpr const char* kName = "gated activation";

  at::Tensor both;
  graph::Activation activation;

  Tensors operands() const { return {both}; }
  int variant() const { return static_cast<int>(activation); }
};

/// Computes the sum x + y? * gate?, and normalises each group of columns as wide as `scale`. The results are the norm,
/// in `type`, and the sum, in the type of x.
struct Normalization {
  static constexpr const char* kName = "norm";

  at::Tensor x, y, gate, scale, shift;
  graph::op::Norm norm;
  at::ScalarType type;

  Tensors operands() const { return {x, y, gate, scale, shift}; }
  int variant() const { return static_cast<int>(norm.kind) + 2 * static_cast<int>(type); }
};

/// Applies RoPE to x. If there are keys, it also rotates them into `key_place`, copies the values to `value_place`, and
/// returns those two slices of the KV cache after x.
struct Rotation {
  static constexpr const char* kName = "RoPE";

  at::Tensor x, cos, sin, keys, values, key_place, value_place;

  Tensors operands() const { return {x, cos, keys}; }
  static int variant() { return 0; }
};

/// Computes attention. The queries, keys, values and result are all [batch, rows, heads, head size].
struct Attention {
  static constexpr const char* kName = "attention";

  at::Tensor queries, keys, values;
  /// An optional mask, [batch or 1, 1, rows or 1, keys], which is true for a key that the query does not see.
  at::Tensor hidden;
  at::Tensor mask;  ///< This is `hidden` in the vendor's format, from Vendor::mask_of.
  bool causal;      ///< Whether `hidden` is exactly the causal mask.
  /// If `hidden` only hides the end of the keys, this holds each sample's number of real keys, as int32 [batch, 1].
  at::Tensor lengths;

  Tensors operands() const { return {queries, keys, hidden, lengths}; }
  int variant() const { return causal ? 1 : 0; }
};

// The next two operations are composites. Without a fused operator, each runs as several of those above.

/// Computes RoPE, if `rotation` has angles, and then attention to the KV cache. `rotation.x` holds the queries. A fused
/// operator need not write the last segment into the cache.
struct CachedAttention {
  static constexpr const char* kName = "RoPE and attention";

  Rotation rotation;
  at::Tensor keys, values;
  at::Tensor hidden, mask;  ///< These are as in Attention.
  /// The keys are segments, padded to these capacities. If they have padding, `lengths` is int32 [batch, segments].
  std::vector<std::int64_t> capacities;
  at::Tensor lengths;
  graph::AttentionLayout layout;
  /// Query heads that all share one K/V head can be treated as more rows of a single head, which every kernel supports.
  /// In training the keys are repeated instead, because the backward kernels parallelise over heads.
  bool repeats_keys;

  static bool stacks_heads(const graph::AttentionLayout& layout, bool repeats_keys) {
    return layout.kv_heads == 1 && !layout.causal && !repeats_keys;
  }
  Tensors operands() const { return {rotation.x, keys, rotation.cos, lengths}; }
  int variant() const { return static_cast<int>(2 * layout.heads) + (layout.causal ? 1 : 0); }
};

/// Computes what lies between two sublayers of a transformer: the matmul that ends one, which is y in `norm`, and the
/// matmul of that norm that starts the next. The results are the second matmul's, and the residual sum.
struct ResidualStep {
  static constexpr const char* kName = "matmul, norm and matmul";

  at::Tensor x, weight, bias;
  Normalization norm;
  at::Tensor next_weight, next_bias;
  graph::Activation activation;
  bool is_gated;  ///< Whether the second matmul's halves are combined as in Gating.

  Tensors operands() const { return {x, norm.x, next_weight, norm.gate, norm.scale, norm.shift, bias, next_bias}; }
  int variant() const { return 16 * norm.variant() + 2 * static_cast<int>(activation) + (is_gated ? 1 : 0); }
};

template <class Operation>
struct Fused {
  std::string name;
  std::function<bool(const Operation&)> fits;
  std::function<Tensors(const Operation&)> run;
  bool has_gradient = false;
};

/// A captured graph.
struct Replay {
  std::function<void()> run;
  void* graph = nullptr;  ///< This is the vendor's own object, which `run` keeps alive.
};

struct Vendor {
  /// Returns the fused operators for an operation. Of those that fit, the fastest is used, or without `seconds_of` the
  /// first.
  template <class Operation>
  std::vector<Fused<Operation>>& fused() {
    return std::get<std::vector<Fused<Operation>>>(lists);
  }

  template <class Operation>
  bool has() const {
    return !std::get<std::vector<Fused<Operation>>>(lists).empty();
  }

  std::tuple<std::vector<Fused<Matmul>>, std::vector<Fused<Gating>>, std::vector<Fused<Normalization>>,
             std::vector<Fused<Rotation>>, std::vector<Fused<Attention>>, std::vector<Fused<CachedAttention>>,
             std::vector<Fused<ResidualStep>>>
      lists;

  /// Whether the operators cannot mix types. If so, the residual stream is kept in 16 bits instead of float32.
  bool narrows = false;
  /// Converts a mask to the vendor's format. It runs once per call for all the layers that share the mask.
  std::function<at::Tensor(const at::Tensor& hidden, std::int64_t rows, bool causal, at::ScalarType type)> mask_of;
  /// Captures `work` on the current stream, or throws. All captured graphs share one memory pool, so their temporaries
  /// are valid only during a replay.
  std::function<Replay(const std::function<void()>& work)> capture;
  /// Returns one graph that runs the given ones in order, or throws.
  std::function<Replay(std::span<const Replay>)> join;
  /// Returns the time that `work` takes on the device as part of a captured graph, or throws.
  std::function<double(const std::function<void()>& work)> seconds_of;
  std::function<std::string(at::Device)> name_of;
};

/// Each vendor's library exports a function of this type.
using Extend = void(Vendor&);
constexpr const char* kExtendSymbol = "sinew_torch_extend";

inline bool is_one_row(const at::Tensor& x) { return x.size(0) == 1 && x.size(1) == 1; }

/// Splits the columns into groups, giving [batch, rows, groups, width].
inline at::Tensor in_runs(const at::Tensor& x, std::int64_t width) { return x.unflatten(2, {-1, width}); }

}  // namespace sinew::aten
