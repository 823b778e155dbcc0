#pragma once

#include "backends/torch/module/device.h"
#include "backends/torch/module/values.h"

namespace sinew::aten {

/// Gathers the windows of feature maps. A bucket fixes only the number of pixels, and not an image's width, so the
/// device computes each window's rows from the image's size.
class WindowLowering {
 public:
  WindowLowering(Values& values, const Device& device) : values_(values), device_(device) {}

  /// Returns [batch, windows, pixels in a window, channels].
  Tape::Slot gather(const graph::Sliding& window, graph::ValueId map, graph::ValueId size, at::ScalarType type);

  /// Takes maps as [images, channels, height, width], and then any other operands.
  using Slide = std::function<at::Tensor(const at::Tensor& maps, const Tensors& all)>;
  /// Runs one of PyTorch's own windowed operators on the map that is `inputs[0]`, and lays out its result as `output`.
  /// That needs the images' sizes on the host, so the scope must have a call.
  Tape::Slot slide(const graph::Sliding& window, Tape::Slots inputs, graph::ValueId size, graph::ValueId output,
                   const Slide& operation);

 private:
  Tape::Slot sources_of(const graph::Sliding& window, Index map_rows, graph::ValueId size);

  Values& values_;
  const Device& device_;
  std::map<std::tuple<graph::Sliding, Index, graph::ValueId>, Tape::Slot> sources_;
};

}  // namespace sinew::aten
