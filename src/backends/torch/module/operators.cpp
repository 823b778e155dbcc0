#include "backends/torch/module/operators.h"

#include <c10/util/ScopeExit.h>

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

/// Describes the operands, as in "BFloat16 [1, 50, 2048], none, variant 1".
std::string shapes_of(const Tensors& operands, int variant) {
  std::string text;
  for (const at::Tensor& operand : operands) {
    text += operand.defined() ? c10::str(operand.scalar_type(), " ", operand.sizes(), ", ") : "none, ";
  }
  return c10::str(text, "variant ", variant);
}

constexpr const char* kSeparateKernels = "separate_kernels";

}  // namespace

std::optional<double> relative_difference(const at::Tensor& given, const at::Tensor& expected, double limit) {
  const at::Tensor exact = expected.to(at::kDouble);
  const double length = exact.norm().item<double>();
  const double error = (given.to(at::kDouble) - exact).norm().item<double>();
  // A result that is not finite passes here. It is reported later, with the checkpoint's name.
  return !std::isfinite(length) || error <= limit * length ? std::nullopt : std::optional(error / length);
}

Tensors Operators::run_best(const Job& job, const std::vector<Kernel>& kernels) {
  Kernel best{kSeparateKernels, job.unfused};
  {
    const auto restore = c10::make_scope_exit([this, was = std::exchange(is_trying_, true)] { is_trying_ = was; });
    std::vector<Kernel> rivals;
    for (const Kernel& kernel : kernels) {
      if ((rivals.empty() || vendor_.seconds_of) && is_trusted(job, kernel)) rivals.push_back(kernel);
    }
    if (rivals.empty() || (job.is_composite && vendor_.seconds_of)) rivals.push_back(best);
    best = rivals.size() == 1 ? rivals[0] : fastest(job, rivals);
  }
  if (!is_trying_ && best.name != kSeparateKernels) used_.insert(best.name);
  return best.run();
}

const Operators::Kernel& Operators::fastest(const Job& job, const std::vector<Kernel>& rivals) {
  KernelTiming fresh{device_, job.operation, shapes_of(job.operands, job.variant)};
  for (const Kernel& rival : rivals) fresh.kernels.push_back(rival.name);
  const std::pair key(fresh.operation, fresh.shapes);
  if (!timings_.contains(key) || timings_[key].kernels != fresh.kernels) {
    try {
      for (const Kernel& rival : rivals) fresh.microseconds.push_back(1e6 * vendor_.seconds_of([&] { rival.run(); }));
    } catch (const std::exception& error) {
      blame(rivals[fresh.microseconds.size()].name, error);
      return rivals[fresh.microseconds.empty() ? 1 : 0];
    }
    timings_[key] = std::move(fresh);
  }
  return rivals[timings_[key].fastest()];
}

/// If the timer still works, the kernel cannot be captured. Keeping it would cost the whole model its graph.
void Operators::blame(const std::string& kernel, const std::exception& error) {
  try {
    vendor_.seconds_of([] {});
    if (kernel != kSeparateKernels) return drop(kernel, "cannot be captured (" + first_line(error) + ")");
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the first error is the one to report.
  }
  vendor_.seconds_of = nullptr;
  warnings_.push_back("timing the kernels failed (" + first_line(error) + "), so a slower one may be used");
}

void Operators::drop(const std::string& kernel, const std::string& fault) {
  dropped_.insert(kernel);
  warnings_.push_back("the fused operator " + kernel + " " + fault + ", so it is not used");
}

void Operators::recall(const std::string& device, const std::vector<KernelTiming>& timings) {
  device_ = device;
  for (const KernelTiming& timing : timings) {
    if (timing.device == device) timings_[{timing.operation, timing.shapes}] = timing;
  }
}

std::vector<KernelTiming> Operators::timings() const {
  std::vector<KernelTiming> all;
  for (const auto& [key, timing] : timings_) all.push_back(timing);
  return all;
}

bool Operators::is_trusted(const Job& job, const Kernel& kernel) {
  const std::string& name = kernel.name;
  std::vector<std::int64_t> signature = {job.variant};
  for (const at::Tensor& operand : job.operands) {
    signature.push_back(operand.defined() ? -2 - static_cast<int>(operand.scalar_type()) : -1);
    if (operand.defined()) signature.insert(signature.end(), operand.sizes().begin(), operand.sizes().end());
  }
  if (compared_.contains({name, signature})) return true;

  std::string fault;
  Tensors results;
  try {
    results = on_host(kernel.run());
  } catch (const c10::OutOfMemoryError&) {
    throw;
  } catch (const std::exception& error) {
    fault = "fails (" + first_line(error) + ")";
  }
  if (fault.empty()) {
    fault = difference(results, on_host(job.unfused()), std::max(tolerance_of(job.operands), tolerance_of(results)));
  }
  if (fault.empty() && kernel.is_other_gelu()) fault = "computes the other form of GELU";
  if (fault.empty()) return compared_.emplace(name, std::move(signature)).second;
  drop(name, fault);
  return false;
}

std::vector<std::string> Operators::in_use() const {
  std::vector<std::string> names;
  std::ranges::set_difference(used_, dropped_, std::back_inserter(names));
  return names;
}

}  // namespace sinew::aten
