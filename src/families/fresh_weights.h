#pragma once

#include "families/trainable.h"

namespace sinew {

/// Adds the weights that a base lacks, or replaces those that it has.
class FreshWeights {
 public:
  /// Errors about these weights name the `file`.
  FreshWeights(TrainingBase& base, Path file) : base_(base), file_(std::move(file)) {}

  void add(const std::string& name, Tensor tensor);
  void add_random(const std::string& name, const Dims& dims, double deviation);
  /// Starts the layer at the scale of PyTorch's own. `dims` begin with the outputs and the inputs.
  void add_linear(const std::string& name, const Dims& dims, bool has_bias = true);

 private:
  TrainingBase& base_;
  Path file_;
};

}  // namespace sinew
