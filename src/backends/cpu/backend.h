#pragma once

#include <memory>
#include <string_view>

#include "graph/backend.h"

namespace sinew {
class ThreadPool;
}

namespace sinew::cpu {

struct Kernels;

constexpr int kMaxThreads = 1024;

/// Runs a graph as a flat list of bound kernels, in float32. The result does not depend on the number of
/// threads. Its plans share those threads, so only one may run at a time.
class Backend final : public graph::Backend {
 public:
  /// 0 threads means one for each available CPU, and an empty `simd` the best instruction set.
  Backend(int threads, std::string_view simd);

  std::unique_ptr<graph::Plan> compile(const graph::Graph& graph, Index max_batch, const Reporter& reporter) override;

  int threads() const;
  std::string_view simd() const;

  /// Floating-point operations a second when every thread does nothing but multiply-adds: the best of many
  /// short trials. Takes about a second.
  double measure_peak_flops();

 private:
  const Kernels& kernels_;
  std::shared_ptr<ThreadPool> pool_;
};

}  // namespace sinew::cpu
