// All that needs PyTorch's CUDA headers.
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAStream.h>

#include "backends/torch/module/capture.h"
#include "backends/torch/module/cuda/operators.h"

extern "C" SINEW_EXPORT void sinew_torch_extend(sinew::aten::Vendor& vendor) {
  sinew::aten::cuda::add_operators(vendor, []() -> void* { return c10::cuda::getCurrentCUDAStream().stream(); });
  vendor.capture = [pool = at::cuda::graph_pool_handle()](const std::function<void()>& work) {
    const auto abandon = [&] {
      std::ignore = cudaGetLastError();
      try {
        c10::cuda::CUDACachingAllocator::endAllocateToPool(c10::cuda::current_device(), pool);
      } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): it had ended already.
      }
    };
    return sinew::aten::capture_with<at::cuda::CUDAGraph>(pool, cudaStreamCaptureModeThreadLocal, work, abandon);
  };
  vendor.name_of = [](at::Device device) {
    cudaDeviceProp properties{};
    return cudaGetDeviceProperties(&properties, device.index()) == cudaSuccess ? properties.name : device.str();
  };
}
