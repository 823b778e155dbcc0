// The engine's side of the torch module, which `sinew build-torch` builds against the user's PyTorch.
#pragma once

#include "backends/torch/program.h"
#include "base/error.h"
#include "base/reporter.h"

namespace sinew::aten {

/// Returns $SINEW_TORCH, or else this installation's lib/sinew-torch.
Path module_folder();
/// Returns the hash of the module's sources.
std::string_view module_digest();
/// Tells whether the module is built, with support for that kind of device if one is named.
bool is_built(const std::string& kind = "");
/// Fails, and says how to build the module, if it is not built.
void check_built();

std::vector<std::string> list_devices();
/// Fails, and says why, if that device cannot be used.
void check_device(const std::string& name);

Net net_of(const graph::Graph& graph);

/// A program that the module has compiled.
class Executable {
 public:
  /// The graphs supply the constants of the program's nets, and are not needed afterwards.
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
class LossExecutable {
 public:
  /// The graphs must outlive this object.
  LossExecutable(Program program, const graph::Graph& main, const graph::Graph& vision, Reporter reporter);
  LossExecutable(const LossExecutable&) = delete;
  LossExecutable& operator=(const LossExecutable&) = delete;
  ~LossExecutable();

  std::uintptr_t handle() const { return reinterpret_cast<std::uintptr_t>(handle_); }
  /// Uploads the next batch, whose views hold finished patches.
  void stage(Call call);

 private:
  Reporter reporter_;
  std::array<const graph::Graph*, 2> graphs_;
  void* handle_ = nullptr;
};

}  // namespace sinew::aten
