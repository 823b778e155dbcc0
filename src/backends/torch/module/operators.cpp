#include "backends/torch/module/operators.h"

namespace sinew::aten {
namespace {

/// Returns the allowed relative L2 error, which covers a few roundings in the coarsest type among the tensors.
double tolerance_of(const Tensors& tensors) {
  double tolerance = 1e-4;
  for (const at::Tensor& tensor : tensors) {
    if (tensor.defined() && tensor.scalar_type() == at::kHalf) tolerance = std::max(tolerance, 4e-3);
    if (tensor.defined() && tensor.scalar_type() == at::kBFloat16) tolerance = 2e-2;
  }
  return tolerance;
}

/// Copies the tensors to the host, even from a CPU, because the fused and plain operators may write to the same memory.
Tensors on_host(Tensors tensors) {
  for (at::Tensor& tensor : tensors) tensor = tensor.to(at::kCPU, tensor.scalar_type(), false, true);
  return tensors;
}

/// Describes how the fused results differ from the plain ones. Returns "" if they agree.
std::string difference(const Tensors& fused, const Tensors& unfused, double tolerance) {
  for (std::size_t i = 0; i < unfused.size(); ++i) {
    if (fused.at(i).sizes() != unfused[i].sizes() || fused[i].dtype() != unfused[i].dtype()) {
      return "gives a different shape or type from the unfused version";
    }
    if (const std::optional<double> share = relative_difference(fused[i], unfused[i], tolerance)) {
      return c10::str("differs from the unfused version by ", std::round(1e5 * *share) / 1e3, "%");
    }
  }
  return "";
}

}  // namespace

std::optional<double> relative_difference(const at::Tensor& given, const at::Tensor& expected, double limit) {
  const at::Tensor exact = expected.to(at::kDouble);
  const double length = exact.norm().item<double>();
  const double error = (given.to(at::kDouble) - exact).norm().item<double>();
  // A result that is not finite passes here. It is reported later, with the checkpoint's name.
  return !std::isfinite(length) || error <= limit * length ? std::nullopt : std::optional(error / length);
}

bool Operators::is_trusted(const std::string& name, const Tensors& operands, int variant, Work fused, Work unfused,
                           c10::function_ref<bool()> is_other_gelu) {
  std::vector<std::int64_t> signature = {variant};
  for (const at::Tensor& operand : operands) {
    signature.push_back(operand.defined() ? -2 - static_cast<int>(operand.scalar_type()) : -1);
    if (operand.defined()) signature.insert(signature.end(), operand.sizes().begin(), operand.sizes().end());
  }
  if (compared_.contains({name, signature})) return true;

  std::string fault;
  Tensors results;
  try {
    results = on_host(fused());
  } catch (const c10::OutOfMemoryError&) {
    throw;
  } catch (const std::exception& error) {
    fault = "fails (" + first_line(error) + ")";
  }
  if (fault.empty()) {
    fault = difference(results, on_host(unfused()), std::max(tolerance_of(operands), tolerance_of(results)));
  }
  if (fault.empty() && is_other_gelu()) fault = "computes the other form of GELU";
  if (fault.empty()) return compared_.emplace(name, std::move(signature)).second;
  dropped_.insert(name);
  warnings_.push_back("the fused operator " + name + " " + fault + ", so it is not used");
  return false;
}

std::vector<std::string> Operators::in_use() const {
  std::set<std::string> names;
  for (const auto& [name, signature] : compared_) {
    if (!dropped_.contains(name)) names.insert(name);
  }
  return {names.begin(), names.end()};
}

}  // namespace sinew::aten
