#include "backends/torch/module/windows.h"

namespace sinew::aten {
namespace {

/// Describes consecutive images of one size.
struct EqualImages {
  Index first;
  Index count;
  Index height;
  Index width;
};

/// Narrowing to the whole axis would still cost a copy in the backward pass.
at::Tensor part_of(const at::Tensor& x, Index axis, Index first, Index count) {
  return count == x.size(axis) ? x : x.narrow(axis, first, count);
}

at::Tensor padded_to(const at::Tensor& x, Index axis, Index count) {
  if (count == x.size(axis)) return x;
  Dims padding(2 * (x.dim() - axis));
  padding.back() = count - x.size(axis);
  return at::constant_pad_nd(x, padding, 0);
}

}  // namespace

/// A pixel outside the map gets the row `map_rows`, which `gather` fills with zeros.
Tape::Slot WindowLowering::sources_of(const graph::Sliding& window, Index map_rows, graph::ValueId size) {
  const auto [known, is_new] = sources_.try_emplace({window, map_rows, size});
  if (!is_new) return known->second;
  const auto constant = [&](const at::Tensor& ids) { return values_.tape.constant(device_.upload(ids.to(at::kInt))); };
  const at::Tensor offsets = (at::arange(window.side) - window.side / 2) * window.dilation;
  const Tape::Slots inputs = {values_[size],
                              constant(at::arange(map_rows / (window.stride * window.stride)).view({1, -1, 1})),
                              constant(offsets)};
  return known->second = values_.tape.add(inputs, [window, map_rows](const Tensors& in) {
    const auto shrunk = [&](Index axis, Index by) { return at::div(in[0].narrow(2, axis, 1) + (by - 1), by, "floor"); };
    // The size is zero while a graph is captured, which must not divide by zero.
    const at::Tensor windows_across =
        shrunk(1, window.alignment).clamp_min(1) * (window.alignment / window.scale / window.stride);
    const at::Tensor line = at::div(in[1], windows_across, "floor");
    const at::Tensor y = line * window.stride + in[2];
    const at::Tensor x = (in[1] - line * windows_across) * window.stride + in[2];
    const auto is_outside = [&](const at::Tensor& at, Index axis) {
      return (at < 0) | (at >= shrunk(axis, window.scale));
    };
    at::Tensor rows = (y * windows_across * window.stride).unsqueeze(3) + x.unsqueeze(2);
    rows.masked_fill_(is_outside(y, 0).unsqueeze(3) | is_outside(x, 1).unsqueeze(2), map_rows);
    return rows.view({rows.size(0), -1, 1});
  });
}

Tape::Slot WindowLowering::gather(const graph::Sliding& window, graph::ValueId map, graph::ValueId size,
                                  at::ScalarType type) {
  Tape& tape = values_.tape;
  const Index rows = values_.rows(map);
  const Tape::Slot with_zeros = tape.add({values_.batched(map, type)},
                                         [](const Tensors& in) { return at::constant_pad_nd(in[0], {0, 0, 0, 1}, 0); });
  return tape.add({values_.pick(with_zeros, rows + 1, true, sources_of(window, rows, size))},
                  [pixels = window.side * window.side](const Tensors& in) { return in[0].unflatten(1, {-1, pixels}); });
}

Tape::Slot WindowLowering::slide(const graph::Sliding& window, Tape::Slots inputs, graph::ValueId size,
                                 graph::ValueId output, const Slide& operation) {
  std::vector<EqualImages> groups;
  for (Index place = 0; place < values_.scope.batch; ++place) {
    const std::int32_t* sides = values_.on_host(size, place);
    if (groups.empty() || groups.back().height != sides[0] || groups.back().width != sides[1]) {
      groups.push_back({place, 0, sides[0], sides[1]});
    }
    ++groups.back().count;
  }
  return values_.tape.add(std::move(inputs), [=, rows = values_.rows(output)](const Tensors& in) {
    Tensors results;
    for (const auto& [first, count, height, width] : groups) {
      const Index down = round_up(height, window.alignment) / window.scale;
      const Index across = round_up(width, window.alignment) / window.scale;
      at::Tensor maps = part_of(part_of(in[0], 0, first, count), 1, 0, down * across).unflatten(1, {down, across});
      maps = part_of(part_of(maps, 1, 0, ceil_div(height, window.scale)), 2, 0, ceil_div(width, window.scale));
      maps = operation(maps.permute({0, 3, 1, 2}), in).permute({0, 2, 3, 1});
      maps = padded_to(padded_to(maps, 1, down / window.stride), 2, across / window.stride);
      results.push_back(padded_to(maps.flatten(1, 2), 1, rows));
    }
    return results.size() == 1 ? results[0] : at::cat(results);
  });
}

}  // namespace sinew::aten
