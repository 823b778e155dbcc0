#pragma once

#include <set>

#include "backends/torch/module/composites.h"
#include "backends/torch/module/engine.h"
#include "backends/torch/module/gelu_form.h"
#include "backends/torch/module/plain.h"

namespace sinew::aten {

/// Returns the relative L2 error between two host tensors if it exceeds `limit`, and otherwise nothing.
std::optional<double> relative_difference(const at::Tensor& given, const at::Tensor& expected, double limit);

/// Runs each operation with a fused operator if one fits. The first time that a fused operator sees a set of shapes and
/// types, it is compared with the unfused version on the same operands. It is disabled if it fails or differs. If the
/// vendor can time its operators, those that pass are timed, and the fastest is used.
class Operators {
 public:
  /// Training turns `compares` off and checks separately, because a recomputed layer must repeat its operators exactly.
  explicit Operators(Vendor& vendor, bool compares = true) : vendor_(vendor), compares_(compares) {}

  template <class Operation>
  Tensors operator()(const Operation& operation) {
    constexpr bool kIsComposite = !requires { plain(operation); };
    const auto unfused = [&] {
      if constexpr (kIsComposite) {
        return run_parts(operation, *this);
      } else {
        return plain(operation);
      }
    };
    std::vector<Kernel> kernels;
    for (const Fused<Operation>& fused : vendor_.fused<Operation>()) {
      if (dropped_.contains(fused.name) || !fused.fits(operation)) continue;
      kernels.push_back(
          {fused.name, [&] { return fused.run(operation); }, [&] { return has_other_gelu(fused, operation); }});
    }
    if (kernels.empty()) return unfused();
    if (!compares_) return kernels[0].run();
    return run_best({Operation::kName, operation.operands(), operation.variant(), unfused, kIsComposite}, kernels);
  }

  /// Takes over the timings that were made earlier on the same kind of device.
  void recall(const std::string& device, const std::vector<KernelTiming>& timings);
  std::vector<KernelTiming> timings() const;

  std::vector<std::string> in_use() const;
  const std::set<std::string>& dropped() const { return dropped_; }
  /// Returns the warnings that arose since the last call.
  std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  struct Kernel {
    std::string name;
    std::function<Tensors()> run;
    std::function<bool()> is_other_gelu;
  };

  struct Job {
    const char* operation;
    Tensors operands;
    int variant;
    std::function<Tensors()> unfused;
    bool is_composite;  ///< A composite's parts are fused too, so they may well be the fastest.
  };

  Tensors run_best(const Job& job, const std::vector<Kernel>& kernels);
  bool is_trusted(const Job& job, const Kernel& kernel);
  const Kernel& fastest(const Job& job, const std::vector<Kernel>& rivals);
  void blame(const std::string& kernel, const std::exception& error);
  void drop(const std::string& kernel, const std::string& fault);

  Vendor& vendor_;
  bool compares_;
  bool is_trying_ = false;  ///< What runs only for a comparison or a timing does not count as used.
  std::string device_;
  std::set<std::pair<std::string, std::vector<std::int64_t>>> compared_;
  std::map<std::pair<std::string, std::string>, KernelTiming> timings_;  ///< The key is the operation and its shapes.
  std::set<std::string> used_;
  std::set<std::string> dropped_;
  std::vector<std::string> warnings_;
};

}  // namespace sinew::aten
