#pragma once

#include "backends/torch/module/constants.h"
#include "backends/torch/module/operators.h"
#include "backends/torch/module/tape.h"

namespace sinew::aten {

/// The objects that lowering a program needs.
struct LoweringContext {
  Tape& tape;
  Constants& constants;
  Operators& operators;
  const Device& device;
  const Call* call = nullptr;  ///< Only a loss has its call already.
};

/// Lowers the vision net, if the bucket has cameras, and then the main net. Returns the main net's outputs.
Tape::Slots write_program(const Program& program, const Bucket& bucket, Tape::Slot patches,
                          const LoweringContext& context);

}  // namespace sinew::aten
