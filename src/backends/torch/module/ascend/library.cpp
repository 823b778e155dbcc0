// This file holds all the code that needs torch_npu's headers.
#include <dlfcn.h>
#include <torch_npu/csrc/core/npu/NPUGraph.h>

#include "backends/torch/module/ascend/operators.h"
#include "backends/torch/module/capture.h"

namespace {

std::string chip_name() {
  // Look the function up in CANN, which torch_npu has already loaded, so that the build does not need CANN.
  const auto soc_name = reinterpret_cast<decltype(&aclrtGetSocName)>(dlsym(RTLD_DEFAULT, "aclrtGetSocName"));
  const char* name = soc_name != nullptr ? soc_name() : nullptr;
  return name != nullptr ? name : "";
}

}  // namespace

extern "C" SINEW_EXPORT void sinew_torch_extend(sinew::aten::Vendor& vendor) {
  sinew::aten::ascend::add_operators(vendor, chip_name());
  vendor.capture = [pool = c10_npu::graph_pool_handle()](const std::function<void()>& work) {
    // torch_npu's allocator picks the pool from the stream's capture state, so a failed capture needs no clean-up.
    return sinew::aten::capture_with(std::make_unique<c10_npu::NPUGraph>(), pool,
                                     ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL, work, [] {});
  };
  vendor.name_of = [](at::Device device) { return chip_name().empty() ? device.str() : chip_name(); };
}
