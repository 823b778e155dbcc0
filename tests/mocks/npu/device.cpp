// A mock NPU in host memory. It has only the operators that torch_npu's wheel lists, and its graphs really replay.
#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <torch/library.h>
#include <torch_npu/csrc/aten/NPUGeneratorImpl.h>
#include <torch_npu/csrc/core/npu/NPUGraph.h>

#include <filesystem>
#include <map>

namespace {

using at::Tensor;
using Stack = torch::jit::Stack;
constexpr at::DeviceType kNpu = at::kPrivateUse1;

thread_local at::DeviceIndex device_in_use = 0;
thread_local c10::StreamId current_stream = 0;

bool is_set(const char* name, std::string_view value) {
  const char* text = std::getenv(name);
  return text != nullptr && text == value;
}

struct Guard final : c10::impl::DeviceGuardImplInterface {
  at::DeviceType type() const override { return kNpu; }
  at::Device exchangeDevice(at::Device device) const override {
    return {kNpu, std::exchange(device_in_use, device.index())};
  }
  at::Device getDevice() const override { return {kNpu, device_in_use}; }
  void setDevice(at::Device device) const override { device_in_use = device.index(); }
  void uncheckedSetDevice(at::Device device) const noexcept override { device_in_use = device.index(); }
  c10::Stream getStream(at::Device device) const override {
    return c10::Stream(c10::Stream::UNSAFE, device, current_stream);
  }
  c10::Stream getStreamFromGlobalPool(at::Device device, bool /*urgent*/) const override {
    return c10::Stream(c10::Stream::UNSAFE, device, 1);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    return c10::Stream(c10::Stream::UNSAFE, stream.device(), std::exchange(current_stream, stream.id()));
  }
  at::DeviceIndex deviceCount() const noexcept override { return 2; }
};

struct Hooks final : at::PrivateUse1HooksInterface {
  bool hasPrimaryContext(at::DeviceIndex /*index*/) const override { return true; }
  at::Generator getNewGenerator(at::DeviceIndex /*index*/) const override { return at::detail::createCPUGenerator(); }
  at::Allocator* getPinnedMemoryAllocator() const override { return at::getCPUAllocator(); }
};

/// Returns the same memory as a tensor of another device.
Tensor seen_from(at::Device device, const Tensor& tensor) {
  auto* owner = new c10::Storage(tensor.storage());
  at::DataPtr data(owner->mutable_data(), owner, [](void* held) { delete static_cast<c10::Storage*>(held); }, device);
  c10::Storage storage(c10::Storage::use_byte_size_t(), owner->nbytes(), std::move(data));
  const auto key = device.is_cpu() ? c10::DispatchKey::CPU : c10::DispatchKey::PrivateUse1;
  Tensor twin = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), c10::DispatchKeySet(key), tensor.dtype());
  twin.unsafeGetTensorImpl()->set_sizes_and_strides(tensor.sizes(), tensor.strides(), tensor.storage_offset());
  return twin;
}

/// This bit pattern is NaN in every floating-point type.
void poison(const Tensor& tensor) {
  if (tensor.storage().nbytes() != 0) std::memset(tensor.storage().mutable_data(), 0xFF, tensor.storage().nbytes());
}

/// One call of an operator, with its tensors on the host.
struct Launch {
  c10::OperatorHandle op;
  Stack arguments;
  std::map<std::size_t, Tensor> fresh;  ///< Its results that have memory of their own, by position.
};

thread_local std::vector<Launch>* capturing = nullptr;
bool may_compile = true;

/// A 310P multiplies matrices in float16, whatever their type.
void round_operands(Launch& launch) {
  const std::string& name = launch.op.schema().name();
  if (name != "aten::mm" && name != "aten::bmm" && name != "aten::addmm") return;
  for (std::size_t i = name == "aten::addmm" ? 1 : 0, end = i + 2; i < end; ++i) {
    const Tensor operand = launch.arguments[i].toTensor();
    launch.arguments[i] = operand.to(at::kHalf).to(operand.scalar_type());
  }
}

Stack call(Launch launch) {
  if (is_set("NPU_DOUBLE", "310P")) round_operands(launch);
  launch.op.callBoxed(launch.arguments);
  return launch.arguments;
}

void check_can_capture(const std::string& name) {
  const bool is_310p = is_set("NPU_DOUBLE", "310P");
  TORCH_CHECK(!is_310p || !may_compile, name, ": a 310P compiles it at run time, which capture refuses");
  TORCH_CHECK(!is_310p || name != "npu::npu_rotary_mul", name, ": takes a path on a 310P that capture refuses");
  TORCH_CHECK(name != "aten::maximum" || !is_set("NPU_DOUBLE", "slow-resize"), name, ": cannot be captured");
}

void check_type(const std::string& name, const Tensor& tensor) {
  TORCH_CHECK(tensor.scalar_type() != at::kDouble && !tensor.is_complex(), name, ": an NPU has no ",
              tensor.scalar_type());
  TORCH_CHECK(tensor.scalar_type() != at::kBFloat16 || !is_set("NPU_DOUBLE", "310P"), name, ": a 310P has no bfloat16");
}

void run_on_host(const c10::OperatorHandle& op, Stack* stack) {
  const std::string& name = op.schema().name();
  Launch launch{op, torch::jit::pop(*stack, op.schema().arguments().size())};
  at::Device home(kNpu, device_in_use);
  bool touches_host = name == "aten::_local_scalar_dense";
  bool leaves = false;
  std::vector<std::pair<Tensor, Tensor>> twins;
  const auto on_host = [&](const Tensor& tensor) {
    if (!tensor.defined()) return tensor;
    touches_host |= tensor.is_cpu() && tensor.dim() > 0;
    if (!tensor.is_cpu()) check_type(name, tensor);
    TORCH_CHECK(tensor.is_cpu() || tensor.device() == home, name, ": a tensor of ", tensor.device(), " while on ",
                home);
    return twins.emplace_back(tensor.is_cpu() ? tensor : seen_from(at::kCPU, tensor), tensor).first;
  };
  for (c10::IValue& argument : launch.arguments) {
    if (argument.isTensor()) {
      argument = on_host(argument.toTensor());
    } else if (argument.isTensorList()) {
      std::vector<Tensor> list = argument.toTensorVector();
      std::ranges::transform(list, list.begin(), on_host);
      argument = list;
    } else if (argument.isDevice()) {
      leaves = argument.toDevice().is_cpu();
      argument = at::Device(at::kCPU);
    }
  }
  const bool is_copy = name == "aten::copy_" || name == "aten::_to_copy" || name == "aten::_local_scalar_dense";
  TORCH_CHECK(is_copy || !touches_host, name, ": mixes tensors of the host and of the NPU");
  TORCH_CHECK(name != "aten::__rshift__", name, ": runs on the AI CPU");
  if (capturing != nullptr) check_can_capture(name);
  TORCH_CHECK(capturing == nullptr || !(touches_host || leaves), name, ": waits for the host, during a capture");
  if (name == "aten::gelu") launch.arguments[1] = "tanh";
  if (name == "aten::maximum" && is_set("NPU_DOUBLE", "inexact")) {
    launch.arguments[0] = launch.arguments[0].toTensor() * 0.99;
  }

  const Stack results = call(launch);
  for (std::size_t i = 0; i < results.size(); ++i) {
    c10::IValue result = results[i];
    if (result.isTensor() && result.toTensor().defined() && !leaves) {
      const Tensor own = result.toTensor();
      const auto given = std::ranges::find_if(twins, [&](const auto& twin) { return own.is_same(twin.first); });
      result = given != twins.end() ? given->second : seen_from(home, own);
      if (!result.toTensor().is_cpu()) check_type(name, own);
      if (std::ranges::none_of(twins, [&](const auto& twin) { return own.is_alias_of(twin.first); })) {
        launch.fresh[i] = own;
      }
      if (name.starts_with("aten::empty")) poison(own);
    }
    stack->push_back(std::move(result));
  }
  if (capturing != nullptr) capturing->push_back(std::move(launch));
}

void refuse(const c10::OperatorHandle& op, Stack* /*stack*/) {
  TORCH_CHECK(false, op.operator_name(), " is not in torch_npu's list, so it would run on the CPU");
}

std::vector<Launch>& launches_of(void* handle) { return *static_cast<std::vector<Launch>*>(handle); }

}  // namespace

extern "C" void npu_double_start() {
  c10::register_privateuse1_backend("npu");
  c10::impl::registerDeviceGuard(kNpu, new Guard());
  at::RegisterPrivateUse1HooksInterface(new Hooks());
  (new torch::Library(torch::Library::IMPL, "_", c10::DispatchKey::PrivateUse1, __FILE__, __LINE__))
      ->fallback(torch::CppFunction::makeFromBoxedFunction<refuse>());
}

extern "C" void npu_double_set_compile_mode(bool compiles) { may_compile = compiles; }

// NOLINTNEXTLINE(readability-identifier-naming): the name is CANN's.
extern "C" const char* aclrtGetSocName() { return is_set("NPU_DOUBLE", "310P") ? "Ascend310P3" : "Ascend910B3"; }

extern "C" void npu_double_add(const char* space, const char* name) {
  (new torch::Library(torch::Library::IMPL, space, c10::DispatchKey::PrivateUse1, __FILE__, __LINE__))
      ->impl(name, torch::CppFunction::makeFromBoxedFunction<run_on_host>());
}

namespace c10_npu {

MempoolId_t graph_pool_handle() { return {0, 1}; }

NPUGraph::NPUGraph()
    : model_ri_(new std::vector<Launch>()),
      capture_stream_(NPUStream::UNCHECKED, Guard().getStream({kNpu, device_in_use})),
      capture_dev_(device_in_use) {}

NPUGraph::~NPUGraph() { delete &launches_of(model_ri_); }

void NPUGraph::capture_begin(MempoolId_t /*pool*/, aclmdlRICaptureMode /*capture_mode*/, bool /*report_shape*/) {
  TORCH_CHECK(!is_set("TASK_QUEUE_ENABLE", "2"), "no capture with TASK_QUEUE_ENABLE=2");
  TORCH_CHECK(current_stream != 0, "no capture on the default stream");
  capturing = &launches_of(model_ri_);
}

void NPUGraph::capture_end() {
  capturing = nullptr;
  // A real capture computes nothing.
  for (const Launch& launch : launches_of(model_ri_)) {
    for (const auto& [position, result] : launch.fresh) poison(result);
  }
}

void NPUGraph::replay() {
  const c10::impl::ExcludeDispatchKeyGuard unseen(c10::python_ks);
  const char* sign = std::getenv("NPU_DOUBLE_FAILS_WITH");
  TORCH_CHECK(sign == nullptr || !std::filesystem::exists(sign), "the device is lost");
  for (const Launch& launch : launches_of(model_ri_)) {
    if (launch.op.schema().name() == "npu::npu_geglu" && is_set("NPU_DOUBLE", "forgetful")) continue;
    const Stack results = call(launch);
    if (launch.op.schema().name().starts_with("aten::empty")) continue;
    for (const auto& [position, result] : launch.fresh) result.copy_(results[position].toTensor());
  }
}

}  // namespace c10_npu
