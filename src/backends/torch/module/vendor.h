// What a device may do better than plain ATen. Each vendor's library fills in a Vendor.
#pragma once

#include <ATen/ATen.h>

#include <functional>
#include <memory>

#include "graph/ops.h"

#define SINEW_EXPORT __attribute__((visibility("default")))

namespace sinew::aten {

using Tensors = std::vector<at::Tensor>;

// The operations that can be fused. A tensor is [batch or 1, rows or 1, columns] unless its comment says otherwise,
// and may be a view whose rows lie apart.

/// -> {activation(x * weight^T + bias?)}, from x [rows, in].
struct Product {
  at::Tensor x, weight, bias;
  graph::Activation activation;

  /// cuBLASLt would take TF32 if the process allows that anywhere.
  bool fuses_bias() const { return bias.defined() && (!x.is_cuda() || x.scalar_type() != at::kFloat); }
  Tensors operands() const { return {x, weight, bias}; }
  int variant() const { return static_cast<int>(activation); }
};

/// -> {activation(the left half) * the right half}.
struct Gating {
  at::Tensor both;
  graph::Activation activation;

  Tensors operands() const { return {both}; }
  int variant() const { return static_cast<int>(activation); }
};

/// -> {the norm of x + y? * gate? in `type`, that sum in x's type}. Each run as wide as `scale` is normalised.
struct Normalization {
  at::Tensor x, y, gate, scale, shift;
  graph::op::Norm norm;
  at::ScalarType type;

  Tensors operands() const { return {x, y, gate, scale, shift}; }
  int variant() const { return static_cast<int>(norm.kind) + 2 * static_cast<int>(type); }
};

/// -> {x rotated}. With keys, it also rotates them into their place in the cache, copies the values into theirs, and
/// adds both places to its results.
struct Rotation {
  at::Tensor x, cos, sin, keys, values, key_place, value_place;

  Tensors operands() const { return {x, cos, keys}; }
  static int variant() { return 0; }
};

/// -> {the heads' results}. Those, the queries, the keys and the values are [batch, rows, heads, head size].
struct Attention {
  at::Tensor queries, keys, values;
  at::Tensor hidden;  ///< [batch or 1, 1, rows or 1, keys], true for a key that the query does not see. Optional.
  at::Tensor mask;    ///< What Vendor::mask_of made of that.
  bool causal;        ///< Whether exactly the later rows are hidden.

  Tensors operands() const { return {queries, keys, hidden}; }
  int variant() const { return causal ? 1 : 0; }
};

template <class Operation>
struct Fused {
  std::string name;
  std::function<bool(const Operation&)> fits;
  std::function<Tensors(const Operation&)> run;
  bool has_gradient = false;
};

using Replay = std::function<void()>;

struct Vendor {
  /// Of each list, the first that fits is used.
  template <class Operation>
  std::vector<Fused<Operation>>& fused() {
    return std::get<std::vector<Fused<Operation>>>(lists);
  }

  std::tuple<std::vector<Fused<Product>>, std::vector<Fused<Gating>>, std::vector<Fused<Normalization>>,
             std::vector<Fused<Rotation>>, std::vector<Fused<Attention>>>
      lists;

  /// Its operators take no mixed types, so the residual stream is kept in 16 bits, and not in float32.
  bool narrows = false;
  /// Runs once a call for all the layers that share a mask.
  std::function<at::Tensor(const at::Tensor& hidden, std::int64_t rows, bool causal, at::ScalarType type)> mask_of;
  /// Records `work` on the current stream, or throws. All recordings share their memory, so none may outlive its run.
  std::function<Replay(const std::function<void()>& work)> capture;
  std::function<std::string(at::Device)> name_of;
};

/// A vendor's library exports this.
using Extend = void(Vendor&);
constexpr const char* kExtendSymbol = "sinew_torch_extend";

inline bool is_one_row(const at::Tensor& x) { return x.size(0) == 1 && x.size(1) == 1; }

/// [batch, rows, runs, width].
inline at::Tensor in_runs(const at::Tensor& x, std::int64_t width) { return x.unflatten(2, {-1, width}); }

}  // namespace sinew::aten
