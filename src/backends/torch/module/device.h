#pragma once

#include <c10/core/InferenceMode.h>
#include <c10/core/StreamGuard.h>

#include "backends/torch/module/vendor.h"

namespace sinew::aten {

/// Returns "cpu" and the name of each accelerator that PyTorch sees.
std::vector<std::string> list_devices();

/// A device with its vendor's operators, and a stream of its own, since capture cannot use the default one.
class Device {
 public:
  /// Throws Refusal if the device does not exist, or if its vendor's library is not in `folder`.
  Device(const std::string& name, const std::string& folder);

  /// While this guard lives, the thread's operators run on the device's stream without autograd, autocast or TF32,
  /// whatever the caller has set in PyTorch.
  class Guard {
   public:
    explicit Guard(const Device& device) : on_stream_(device.stream_) {}

   private:
    c10::InferenceMode as_ordinary_tensors_{false};
    at::AutoDispatchBelowADInplaceOrView without_autograd_;
    c10::impl::ExcludeDispatchKeyGuard without_autocast_{c10::autocast_dispatch_keyset};
    at::NoTF32Guard in_full_float32_;
    c10::OptionalStreamGuard on_stream_;
  };

  bool is_accelerator() const { return !device_.is_cpu(); }
  std::string name() const { return device_.str(); }
  std::string makers_name() const { return vendor.name_of ? vendor.name_of(device_) : name(); }
  at::TensorOptions options(at::ScalarType type) const { return at::TensorOptions(device_).dtype(type); }
  at::Tensor upload(const at::Tensor& tensor) const { return tensor.to(device_); }
  /// Allocates host memory for transfers, pinned if the device is an accelerator.
  at::Tensor staging(std::int64_t size, at::ScalarType type) const;
  /// Whether the device supports bfloat16, which the Ascend 310P does not. Call it under a Guard.
  bool has_bf16() const;
  /// Whether the device multiplies float32 matrices in float16, as the Ascend 310P does. Call it under a Guard.
  bool rounds_float32() const;

  Vendor vendor;

 private:
  at::Device device_;
  std::optional<c10::Stream> stream_;
};

}  // namespace sinew::aten
