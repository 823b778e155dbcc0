// The engine's side of the torch module, which `sinew build-torch` builds against the user's PyTorch.
#pragma once

#include "backends/torch/program.h"
#include "base/error.h"
#include "base/reporter.h"

namespace sinew::aten {

/// Neither the user's fault nor a bug: the device is out of memory, say.
struct DeviceFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// $SINEW_TORCH, or else lib/sinew-torch of this installation.
Path module_folder();
/// With support for that kind of device, if one is named.
bool is_built(const std::string& kind = "");
/// Says how to build it.
void check_built();

std::vector<std::string> list_devices();
/// Says why that one cannot be used.
void check_device(const std::string& name);

Net net_of(const graph::Graph& graph);

/// A program that the module has compiled.
class Executable {
 public:
  /// The graphs are those of the program's nets, and are not needed afterwards.
  Executable(Program program, const graph::Graph& main, const graph::Graph& vision, Reporter reporter);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  ~Executable();

  void run(Call call);
  Status status() const;

 private:
  Reporter reporter_;
  mutable void* handle_ = nullptr;
};

/// A program whose output is a loss. Python runs it, with autograd, through the handle.
class Loss {
 public:
  /// The graphs must outlive it.
  Loss(Program program, const graph::Graph& main, const graph::Graph& vision, Reporter reporter);
  Loss(const Loss&) = delete;
  Loss& operator=(const Loss&) = delete;
  ~Loss();

  std::uintptr_t handle() const { return reinterpret_cast<std::uintptr_t>(handle_); }
  /// Its views hold finished patches.
  void stage(Call call);

 private:
  Reporter reporter_;
  std::array<const graph::Graph*, 2> graphs_;
  void* handle_ = nullptr;
};

}  // namespace sinew::aten
