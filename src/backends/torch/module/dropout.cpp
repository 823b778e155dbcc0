// Each row and each column gets a random odd number, and a value is dropped if their product, modulo 2^32, is small.
// Unlike PyTorch's generators, that gives a sample the same mask on every device, in any batch and when it is
// recomputed.
#include "backends/torch/module/dropout.h"

#include <cstring>

namespace sinew::aten {

Tape::Slot drop_out(Values& values, Tape::Slot x, const graph::op::Dropout& dropout, graph::ValueId seed, Index heads,
                    Index rows, Index cols) {
  std::vector<std::uint64_t> seeds(values.scope.batch);
  for (Index place = 0; place < std::ssize(seeds); ++place) {
    std::memcpy(&seeds[place], values.on_host(seed, place), sizeof(seeds[place]));
  }
  if (seeds[0] == 0) return x;

  const auto odd_numbers = [&](Index axis, Index groups, Index count) {
    const auto fill = [=](const Call& /*call*/, Index place, void* out) {
      const std::uint64_t own = split_mix(seeds[place], 2 * dropout.site + axis);
      auto* numbers = static_cast<std::uint32_t*>(out);
      for (Index group = 0; group < groups; ++group) {
        for (Index i = 0; i < count; ++i) {
          *numbers++ = static_cast<std::uint32_t>(split_mix(own, i * groups + group)) | 1;
        }
      }
    };
    return values.tape.upload({values.scope.batch, groups * count}, at::kInt, fill);
  };
  const auto least_kept = static_cast<std::int32_t>(std::floor((dropout.rate - 0.5) * 0x1p32));
  return values.tape.add({x, odd_numbers(0, heads, rows), odd_numbers(1, 1, cols)}, [=](const Tensors& in) {
    const at::Tensor is_kept = in[1].unsqueeze(2) * in[2].unsqueeze(1) >= least_kept;
    // This is x * mask * scale in one operator, which saves only the mask for the backward pass.
    return at::native_dropout_backward(in[0], is_kept.view(in[0].sizes()), 1 / (1 - dropout.rate));
  });
}

}  // namespace sinew::aten
