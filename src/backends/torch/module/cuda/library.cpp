// This file holds all the code that needs PyTorch's CUDA headers.
#include <ATen/cuda/CUDAGraph.h>
#include <c10/core/StreamGuard.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>

#include <chrono>

#include "backends/torch/module/capture.h"
#include "backends/torch/module/cuda/operators.h"

namespace sinew::aten::cuda {
namespace {

using Work = std::function<void()>;

cudaDeviceProp properties_of(c10::DeviceIndex device) {
  cudaDeviceProp properties{};
  C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, device));
  return properties;
}

class Graphs {
 public:
  Replay capture(const Work& work) {
    // Capture on a stream that has not run cuBLAS yet, so that cuBLAS takes its workspace from the graphs' pool. Any
    // other workspace is freed when the process calls torch.compile, while the graphs still use it. Eager work never
    // runs on a high-priority stream.
    if (!stream_) stream_ = c10::cuda::getStreamFromPool(/*isHighPriority=*/true);
    const c10::StreamGuard on_stream(*stream_);
    const auto abandon = [&] {
      std::ignore = cudaGetLastError();
      try {
        c10::cuda::CUDACachingAllocator::endAllocateToPool(c10::cuda::current_device(), pool_);
      } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): it had ended already.
      }
      // PyTorch's allocator of pinned memory may still be recording to this pool, and would refuse a second capture.
      pool_ = at::cuda::graph_pool_handle();
      flushes_ = {};
    };
    // The graph is kept for `join`, so PyTorch instantiates it only at its first replay.
    return capture_with(std::make_unique<at::cuda::CUDAGraph>(/*keep_graph=*/true), pool_,
                        cudaStreamCaptureModeThreadLocal, work, abandon);
  }

  /// In a model, a layer's weights have left the L2 cache before their next use. So the cache is flushed before each
  /// run, and the time of the flushes alone is subtracted.
  double seconds_of(const Work& work) {
    if (!flushes_.run) {
      const std::int64_t cache_bytes = properties_of(c10::cuda::current_device()).l2CacheSize;
      filler_ = at::zeros({2 * cache_bytes / 4}, at::device(at::kCUDA).dtype(at::kFloat));
      std::ignore = filler_.sum();
      // This graph also keeps the pool alive, which PyTorch would close with the last graph that uses it.
      flushes_ = capture_runs([] {});
    }
    const Replay runs = capture_runs(work);
    return std::max(0.0, least_seconds(runs) - least_seconds(flushes_)) / kRuns;
  }

 private:
  static constexpr int kRuns = 8;
  static constexpr int kReplays = 6;

  Replay capture_runs(const Work& work) {
    return capture([&] {
      for (int i = 0; i < kRuns; ++i) {
        std::ignore = filler_.sum();
        work();
      }
    });
  }

  static double least_seconds(const Replay& replay) {
    auto least = std::chrono::duration<double>::max();
    for (int i = 0; i < kReplays; ++i) {
      const auto start = std::chrono::steady_clock::now();
      replay.run();
      c10::cuda::getCurrentCUDAStream().synchronize();
      least = std::min<std::chrono::duration<double>>(least, std::chrono::steady_clock::now() - start);
    }
    return least.count();
  }

  at::cuda::MempoolId_t pool_ = at::cuda::graph_pool_handle();
  std::optional<c10::cuda::CUDAStream> stream_;
  at::Tensor filler_;
  Replay flushes_;
};

/// Chains copies of the graphs. They still use the memory of `parts`, which must outlive the result.
Replay join_graphs(std::span<const Replay> parts) {
  cudaGraph_t graph = nullptr;
  C10_CUDA_CHECK(cudaGraphCreate(&graph, 0));
  const std::shared_ptr<CUgraph_st> owner(graph, cudaGraphDestroy);
  cudaGraphNode_t last = nullptr;
  for (const Replay& part : parts) {
    cudaGraphNode_t before = last;
    C10_CUDA_CHECK(cudaGraphAddChildGraphNode(&last, graph, &before, before != nullptr ? 1 : 0,
                                              static_cast<at::cuda::CUDAGraph*>(part.graph)->raw_cuda_graph()));
  }
  cudaGraphExec_t ready = nullptr;
  C10_CUDA_CHECK(cudaGraphInstantiateWithFlags(&ready, graph, 0));
  return {[ready = std::shared_ptr<CUgraphExec_st>(ready, cudaGraphExecDestroy)] {
    C10_CUDA_CHECK(cudaGraphLaunch(ready.get(), c10::cuda::getCurrentCUDAStream()));
  }};
}

void extend(Vendor& vendor) {
  add_operators(vendor, []() -> void* { return c10::cuda::getCurrentCUDAStream().stream(); });
  const auto graphs = std::make_shared<Graphs>();
  vendor.capture = [graphs](const Work& work) { return graphs->capture(work); };
  vendor.seconds_of = [graphs](const Work& work) { return graphs->seconds_of(work); };
  vendor.join = join_graphs;
  vendor.name_of = [](at::Device device) { return std::string(properties_of(device.index()).name); };
}

}  // namespace
}  // namespace sinew::aten::cuda

extern "C" SINEW_EXPORT void sinew_torch_extend(sinew::aten::Vendor& vendor) { sinew::aten::cuda::extend(vendor); }
