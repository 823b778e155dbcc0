#pragma once

#include "base/reporter.h"
#include "runtime/model_inputs.h"

namespace sinew {

class Dumper;

/// Holds everything that a device needs to compile a loss. The graphs must outlive the compiled loss.
struct LossSpec {
  const graph::Graph& vision;
  const graph::Graph& main;
  std::vector<std::string> feature_inputs;
  /// PyTorch supplies the values with these names, in this order: the parameters, then the noise and the time.
  std::vector<std::string> given;
  Reporter reporter;
  Dumper* dumper = nullptr;
  /// The length variable that counts the prompt's tokens. A device may pad it, to meet fewer shapes.
  std::optional<std::size_t> prompt_variable;
};

/// One training example as a loss takes it.
struct LossInputs {
  struct Picture {
    std::vector<float> patches;
    Feed feed;  ///< The vision graph takes these inputs besides the patches.
  };

  std::vector<Picture> images;
  Feed feed;
};

/// A loss that is compiled for a device. Python runs it through the handle, with autograd.
class Loss {
 public:
  virtual ~Loss() = default;
  virtual std::uintptr_t handle() const = 0;
  /// Uploads the batch that is computed next.
  virtual void stage(std::span<const LossInputs* const> batch, bool uses_fused_operators) = 0;
};

}  // namespace sinew
