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

/// Lowers the vision net for a bucket's images. Returns its outputs, each [images, rows, columns] in float32.
Tape::Slots write_vision(const Program& program, const Bucket& bucket, Tape::Slot patches,
                         const LoweringContext& context);

/// Holds one output of the vision net for many images, as [images, rows, columns].
struct FeatureTable {
  Tape::Slot features;
  Index rows;
  /// Tells where the table has the image at a position in the bucket.
  std::function<Index(const Call&, Index place)> image_at;
};

/// Lowers the main net, which takes its image features from the tables. Returns its outputs.
Tape::Slots write_main(const Program& program, const Bucket& bucket, std::span<const FeatureTable> tables,
                       const LoweringContext& context);

}  // namespace sinew::aten
