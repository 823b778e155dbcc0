#include "backends/torch/module/gelu_form.h"

namespace sinew::aten {
namespace {

using graph::Activation;

constexpr std::int64_t kProbes = 64;

/// `apply` takes a row of numbers on the device, and returns their GELU.
bool is_other_form(Activation asked, const at::Tensor& like,
                   const std::function<at::Tensor(const at::Tensor&)>& apply) {
  if (asked != Activation::gelu_tanh && asked != Activation::gelu_erf) return false;
  const at::Tensor x = at::linspace(-4, 0, kProbes, at::kFloat);
  at::Tensor given;
  try {
    given = apply(x.to(like.device())).cpu().flatten();
  } catch (const std::exception&) {
    return false;  // An operator without float32 has only the comparison in its own type.
  }
  const auto distance = [&](const char* form) { return (given - at::gelu(x, form)).norm().item<double>(); };
  return (distance("tanh") < distance("none")) != (asked == Activation::gelu_tanh);
}

}  // namespace

bool has_other_gelu(const Fused<Matmul>& fused, const Matmul& like) {
  // The numbers come in as the bias, so that a matmul in TF32 cannot round them.
  return is_other_form(like.activation, like.x, [&](const at::Tensor& x) {
    const at::Tensor zeros = at::zeros({kProbes, kProbes}, at::kFloat).to(x.device());
    return fused.run({zeros, zeros, x, like.activation})[0][0];
  });
}

bool has_other_gelu(const Fused<Gating>& fused, const Gating& like) {
  return is_other_form(like.activation, like.both, [&](const at::Tensor& x) {
    return fused.run({at::cat({x, x * 0 + 1}).view({1, 1, -1}), like.activation})[0];
  });
}

}  // namespace sinew::aten
