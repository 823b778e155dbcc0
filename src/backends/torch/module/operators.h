#pragma once

#include <set>

#include "backends/torch/module/engine.h"
#include "backends/torch/module/gelu_form.h"
#include "backends/torch/module/plain.h"

namespace sinew::aten {

/// Returns the relative L2 error between two host tensors if it exceeds `limit`, and otherwise nothing.
std::optional<double> relative_difference(const at::Tensor& given, const at::Tensor& expected, double limit);

/// Runs each operation with a fused operator if one fits. The first time that a fused operator sees a set of shapes and
/// types, it is compared with the plain implementation on the same operands. It is disabled if it fails or differs.
class Operators {
 public:
  /// Training turns `compares` off and checks separately, because a recomputed layer must repeat its operators exactly.
  explicit Operators(Vendor& vendor, bool compares = true) : vendor_(vendor), compares_(compares) {}

  template <class Operation>
  Tensors operator()(const Operation& operation) {
    for (const Fused<Operation>& fused : vendor_.fused<Operation>()) {
      if (dropped_.contains(fused.name) || !fused.fits(operation)) continue;
      const auto run = [&] { return fused.run(operation); };
      const auto unfused = [&] { return plain(operation); };
      const auto is_other_gelu = [&] { return has_other_gelu(fused, operation); };
      if (!compares_ ||
          is_trusted(fused.name, operation.operands(), operation.variant(), run, unfused, is_other_gelu)) {
        return run();
      }
    }
    return plain(operation);
  }

  std::vector<std::string> in_use() const;
  const std::set<std::string>& dropped() const { return dropped_; }
  /// Returns a warning for each operator that was disabled since the last call.
  std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  using Work = c10::function_ref<Tensors()>;

  bool is_trusted(const std::string& name, const Tensors& operands, int variant, Work fused, Work unfused,
                  c10::function_ref<bool()> is_other_gelu);

  Vendor& vendor_;
  bool compares_;
  std::set<std::pair<std::string, std::vector<std::int64_t>>> compared_;
  std::set<std::string> dropped_;
  std::vector<std::string> warnings_;
};

}  // namespace sinew::aten
