#pragma once

#include "backends/torch/module/network.h"

namespace sinew::aten {

/// A differentiable program. Nothing is captured, so each batch gets its own tape, padded only as far as that batch
/// needs. Python runs that tape part by part, through two operators:
///
///   sinew::bind(handle, tensors) -> the number of parts
///   sinew::run(handle, part, what the part before gave) -> tensors
class Loss {
 public:
  Loss(Program program, const Engine& engine);

  void stage(const Call& call, const Engine& engine);
  Tape& tape() { return tape_; }

 private:
  Program program_;
  Device device_;
  Constants constants_;
  Vendor no_vendor_;
  Operators fused_{device_.vendor, false};
  Operators plain_{no_vendor_, false};
  Tape tape_;
};

}  // namespace sinew::aten
