#include "backends/torch/module/device.h"

#include <dlfcn.h>
#include <unistd.h>

#include "backends/torch/module/engine.h"

namespace sinew::aten {
namespace {

constexpr const char* kRebuild = "run `sinew build-torch` again";

bool knows_npu() { return c10::get_privateuse1_backend() == "npu"; }

int device_count(const std::string& kind) {
  if (kind == "npu" && !knows_npu()) return 0;
  const at::DeviceType type = at::Device(kind).type();
  return c10::impl::hasDeviceGuardImpl(type) ? c10::impl::getDeviceGuardImpl(type)->deviceCount() : 0;
}

at::Device find_device(const std::string& name) {
  if (name == "cpu") return at::kCPU;
  const std::string kind = name.substr(0, name.find(':'));
  if (kind == "npu" && !knows_npu()) {
    throw Refusal("an npu needs Python and torch_npu: use the command or the Python package, not the C++ library");
  }
  if (kind == "cuda" && !at::detail::getCUDAHooks().isBuilt()) {
    throw Refusal(c10::str("this PyTorch was built without CUDA; install one with it, and ", kRebuild));
  }
  const int index = name == kind ? 0 : std::stoi(name.substr(kind.size() + 1));
  if (const int count = device_count(kind); index >= count) {
    throw Refusal(c10::str("there is no device ", kind, ":", index, ": PyTorch sees ", count, " of that kind"));
  }
  return {at::Device(kind).type(), static_cast<at::DeviceIndex>(index)};
}

/// Turns cuDNN's attention off while it lives. That takes half a second to plan each new shape, and its backward pass
/// can give NaN with a mask. The forward pass chooses the backward one.
class WithoutCudnnAttention {
 public:
  WithoutCudnnAttention() { at::globalContext().setSDPUseCuDNN(false); }
  WithoutCudnnAttention(const WithoutCudnnAttention&) = delete;
  WithoutCudnnAttention& operator=(const WithoutCudnnAttention&) = delete;
  ~WithoutCudnnAttention() { at::globalContext().setSDPUseCuDNN(was_on_); }

 private:
  bool was_on_ = at::globalContext().userEnabledCuDNNSDP();
};

/// Returns the fused operators that ATen has on every device.
Vendor generic_vendor() {
  Vendor vendor;
  vendor.mask_of = [](const at::Tensor& hidden, std::int64_t /*rows*/, bool causal, at::ScalarType type) {
    if (causal) return at::Tensor();
    // Align the mask's rows, because CUDA's kernel would otherwise copy the mask in every layer.
    const std::int64_t keys = hidden.size(3);
    const at::Tensor bias =
        at::zeros({hidden.size(0), 1, hidden.size(2), round_up(keys, 16)}, hidden.options().dtype(type));
    return bias.narrow(3, 0, keys).masked_fill_(hidden, -std::numeric_limits<float>::infinity());
  };
  const auto attend = [](const Attention& a) -> Tensors {
    const WithoutCudnnAttention without_cudnn;
    const auto mask = a.mask.defined() ? std::optional(a.mask) : std::nullopt;
    return {at::scaled_dot_product_attention(a.queries.transpose(1, 2), a.keys.transpose(1, 2),
                                             a.values.transpose(1, 2), mask, 0, a.causal, std::nullopt,
                                             a.queries.size(2) != a.keys.size(2))
                .transpose(1, 2)};
  };
  vendor.fused<Attention>() = {{"scaled_dot_product_attention", [](const Attention&) { return true; }, attend, true}};
  return vendor;
}

Vendor vendor_of(at::Device device, const std::string& folder) {
  Vendor vendor = generic_vendor();
  const std::string kind = c10::DeviceTypeName(device.type(), true);
  const std::string file = folder + "/libsinew_torch_" + kind + ".so";
  if (access(file.c_str(), F_OK) != 0) {
    if (device.is_cpu()) return vendor;
    throw Refusal(c10::str(folder, ": was built without support for ", kind, "; ", kRebuild));
  }
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* extend = library != nullptr ? dlsym(library, kExtendSymbol) : nullptr;
  if (extend == nullptr) throw Refusal(c10::str(dlerror(), "; ", kRebuild));
  reinterpret_cast<Extend*>(extend)(vendor);
  return vendor;
}

}  // namespace

std::vector<std::string> list_devices() {
  std::vector<std::string> names = {"cpu"};
  for (const char* kind : {"cuda", "npu"}) {
    for (int i = 0, count = device_count(kind); i < count; ++i) names.push_back(c10::str(kind, ":", i));
  }
  return names;
}

Device::Device(const std::string& name, const std::string& folder) : device_(find_device(name)) {
  // A vendor's operators can depend on the chip, which only a started device tells.
  if (is_accelerator()) at::globalContext().lazyInitDevice(device_.type());
  const c10::DeviceGuard on_device(device_);
  vendor = vendor_of(device_, folder);
  if (!is_accelerator()) return;
  stream_ = c10::impl::getDeviceGuardImpl(device_.type())->getStreamFromGlobalPool(device_);
}

at::Tensor Device::staging(std::int64_t size, at::ScalarType type) const {
  return at::empty({size}, at::TensorOptions(type).pinned_memory(is_accelerator())).zero_();
}

bool Device::rounds_float32() const {
  if (!is_accelerator()) return false;
  // float16 rounds this number to 1.
  const at::Tensor fine = upload(at::full({16, 16}, 1 + 0x1p-12, at::kFloat));
  return at::mm(fine, upload(at::eye(16))).cpu().eq(1).all().item<bool>();
}

bool Device::has_bf16() const {
  try {
    const at::Tensor ones = upload(at::ones({16, 16}, at::kBFloat16));
    return at::mm(ones, ones).cpu().eq(16).all().item<bool>();
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace sinew::aten
