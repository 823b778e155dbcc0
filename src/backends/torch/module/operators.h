#pragma once

#include <set>

#include "backends/torch/module/engine.h"
#include "backends/torch/module/plain.h"

namespace sinew::aten {

/// Of two tensors on the host, as a share of the expected one's length, if it is past the limit.
std::optional<double> relative_difference(const at::Tensor& given, const at::Tensor& expected, double limit);

/// Runs each operation fused if it can. The first time that a fused operator meets a set of shapes and types, it is
/// compared with its twin on those very operands, and dropped for good if it fails or differs.
class Operators {
 public:
  /// Training has a check of its own, since a recomputed layer must repeat its operators exactly.
  explicit Operators(Vendor& vendor, bool compares = true) : vendor_(vendor), compares_(compares) {}

  template <class Operation>
  Tensors operator()(const Operation& operation) {
    for (const Fused<Operation>& fused : vendor_.fused<Operation>()) {
      if (dropped_.contains(fused.name) || !fused.fits(operation)) continue;
      const auto run = [&] { return fused.run(operation); };
      const auto twin = [&] { return plain(operation); };
      if (!compares_ || is_trusted(fused.name, operation.operands(), operation.variant(), run, twin)) return run();
    }
    return plain(operation);
  }

  std::vector<std::string> in_use() const;
  const std::set<std::string>& dropped() const { return dropped_; }
  /// Of the operators dropped since the last time.
  std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  using Work = c10::function_ref<Tensors()>;

  bool is_trusted(const std::string& name, const Tensors& operands, int variant, Work fused, Work twin);

  Vendor& vendor_;
  bool compares_;
  std::set<std::pair<std::string, std::vector<std::int64_t>>> compared_;
  std::set<std::string> dropped_;
  std::vector<std::string> warnings_;
};

}  // namespace sinew::aten
