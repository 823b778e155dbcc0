#include "backends/torch/module/images.h"

#include <bit>
#include <cstring>

namespace sinew::aten {
namespace {

using Slot = Tape::Slot;

/// Shifts `x` right without a shift operator, which Ascend runs on its slow AI CPU. float32 is exact up to 2^24, so `x`
/// must be smaller than that if `bits` is under 16. A longer shift needs only the high half of each number.
at::Tensor shifted(const at::Tensor& x, int bits) {
  static_assert(std::endian::native == std::endian::little);
  const at::Tensor kept = bits < 16 ? x : x.contiguous().unsqueeze(-1).view(at::kShort).select(-1, 1);
  return bits == 16 ? kept.to(at::kInt) : (kept.to(at::kFloat) * std::ldexp(1.0, -(bits % 16))).floor().to(at::kInt);
}

/// Resamples along axis b, from [images, a, b, 3] to [images, new size, a, 3].
at::Tensor weigh(const at::Tensor& x, const at::Tensor& sources, const at::Tensor& weights,
                 const std::function<at::Tensor(const at::Tensor&)>& round_product = {}) {
  const at::Tensor lines = x.transpose(1, 2).reshape({-1, 3 * x.size(1)}).index_select(0, sources.flatten());
  at::Tensor products = lines.to(weights.scalar_type()).unflatten(0, sources.sizes()) * weights.unsqueeze(3);
  if (round_product) products = round_product(products);
  // Add the taps in order, because a reduction would round floats differently from the host.
  at::Tensor sum = products.select(1, 0);
  for (Index tap = 1; tap < products.size(1); ++tap) sum = sum + products.select(1, tap);
  return sum.unflatten(2, {-1, 3});
}

/// `in` holds the images, the horizontal sources and weights, the vertical ones, and each image's share and nudge.
at::Tensor resample(Arithmetic arithmetic, const Tensors& in) {
  const at::Tensor rows = weigh(in[0], in[1], in[2]);
  if (arithmetic == Arithmetic::pillow) {
    const auto to_byte = [&](const at::Tensor& sum) {
      return shifted((sum + (1 << (kPillowBits - 1))).clamp(0, (256 << kPillowBits) - 1), kPillowBits);
    };
    return to_byte(weigh(to_byte(rows), in[3], in[4]));
  }
  if (arithmetic == Arithmetic::opencv_blend) {
    const auto high_half = [&](const at::Tensor& product) { return shifted(product, 16); };
    return shifted(weigh(shifted(rows, 4), in[3], in[4], high_half) + 2, 2).clamp_max(255);
  }
  at::Tensor sums = weigh(rows, in[3], in[4]);
  if (arithmetic == Arithmetic::floats) return sums;
  return (sums * in[5].narrow(3, 0, 1) + in[5].narrow(3, 1, 1)).round().clamp_max(255);
}

class Resizing {
 public:
  Resizing(Tape& tape, Index cameras, Index images) : tape_(tape), cameras_(cameras), images_(images) {}

  /// For each image, `fill(view, place, out)` writes a tensor of `dims`.
  template <class Number, class Fill>
  Slot upload(Dims dims, const Fill& fill, bool is_cleared = true) {
    dims.insert(dims.begin(), images_);
    const auto fill_place = [fill, cameras = cameras_](const Call& call, Index place, void* out) {
      fill(view_at(call, cameras, place), place, static_cast<Number*>(out));
    };
    return tape_.upload(dims, c10::CppTypeToScalarType<Number>::value, fill_place, is_cleared);
  }

  Slot pixels(Index side) {
    const auto copy_rows = [side](const View& view, Index /*place*/, std::uint8_t* out) {
      const auto* rgb = static_cast<const std::uint8_t*>(view.pixels);
      for (Index y = 0; y < view.height; ++y) std::memcpy(out + 3 * y * side, rgb + 3 * y * view.width, 3 * view.width);
    };
    // The buffer need not be cleared, because pixels left from an earlier image get a weight of zero.
    return upload<std::uint8_t>({side, side, 3}, copy_rows, false);
  }

  Slot step(Slot source, Index source_side, const Canvas::Step& step, std::size_t index) {
    const bool in_integers = step.arithmetic == Arithmetic::pillow || step.arithmetic == Arithmetic::opencv_blend;
    Tape::Slots inputs = {source};
    for (Axis Resampling::* axis : {&Resampling::across, &Resampling::down}) {
      const auto taps_of = [=](const auto& value_of) {
        return [=]<class Number>(const View& view, Index place, Number* out) {
          const Axis& own = view.plan.steps[index].*axis;
          for (Index at = 0; at < std::ssize(own.sources); ++at) {
            out[at % own.taps * step.side + at / own.taps] = static_cast<Number>(value_of(own, at, place));
          }
        };
      };
      const auto sources =
          taps_of([=](const Axis& own, Index at, Index place) { return place * source_side + own.sources[at]; });
      const auto weights = taps_of([](const Axis& own, Index at, Index /*place*/) { return own.weights[at]; });
      const Dims dims = {step.taps, step.side};
      inputs.push_back(upload<std::int32_t>(dims, sources));
      inputs.push_back(in_integers ? upload<std::int32_t>(dims, weights) : upload<float>(dims, weights));
    }
    inputs.push_back(upload<float>({1, 1, 2}, [=](const View& view, Index /*place*/, float* out) {
      out[0] = view.plan.steps[index].share;
      out[1] = view.plan.steps[index].nudge;
    }));
    return tape_.add(inputs, [step](const Tensors& in) { return resample(step.arithmetic, in); });
  }

  /// Normalises and pads the images. Padding is a clamp whose two bounds are equal, applied by row and then by column.
  Slot normalized(Slot levels, Index side) {
    const auto bounds = [&](const Dims& dims, Window ImagePlan::* window) {
      return upload<float>(dims, [=](const View& view, Index /*place*/, float* out) {
        const ImagePlan& plan = view.plan;
        for (Index i = 0; i < side; ++i) {
          out[i] = (plan.*window).holds(i) ? plan.levels.lowest : plan.padding;
          out[side + i] = (plan.*window).holds(i) ? plan.levels.highest : plan.padding;
        }
      });
    };
    const Slot map = upload<float>({2, 1, 1, 3}, [](const View& view, Index /*place*/, float* out) {
      std::ranges::copy(view.plan.levels.spread, std::ranges::copy(view.plan.levels.centre, out).out);
    });
    const Tape::Slots inputs = {levels, map, bounds({2, side, 1, 1}, &ImagePlan::rows),
                                bounds({2, 1, side, 1}, &ImagePlan::columns)};
    return tape_.add(inputs, [](const Tensors& in) {
      at::Tensor x = (in[0].to(at::kFloat) - in[1].select(1, 0)) / in[1].select(1, 1);
      for (const at::Tensor& both : {in[2], in[3]}) {
        x = at::minimum(at::maximum(x, both.select(1, 0)), both.select(1, 1));
      }
      return x;
    });
  }

  void cut(Slot images, Index side, Patching patching, const at::Tensor& patches) {
    const Index grid = side / patching.side;
    const Slot chosen = upload<std::int32_t>({patches.size(1)}, [=](const View& view, Index place, std::int32_t* out) {
      for (Index y = 0; y < view.plan.height() / patching.side; ++y) {
        for (Index x = 0; x < view.plan.width() / patching.side; ++x) {
          *out++ = static_cast<std::int32_t>((place * grid + y) * grid + x);
        }
      }
    });
    tape_.add({images, chosen}, [=](const Tensors& in) {
      const Index used = grid * patching.side;
      const at::Tensor squares =
          in[0].narrow(1, 0, used).narrow(2, 0, used).reshape({-1, patching.side, grid, patching.side, 3});
      const at::Tensor rows = patching.channels_first ? squares.permute({0, 2, 4, 1, 3}) : squares.transpose(1, 2);
      return patches.copy_(rows.reshape({-1, patches.size(2)}).index_select(0, in[1].flatten()).view(patches.sizes()));
    });
  }

 private:
  Tape& tape_;
  Index cameras_;
  Index images_;
};

}  // namespace

const View& view_at(const Call& call, Index cameras, Index place) {
  const std::vector<View>& views = call.samples[std::min(place / cameras, std::ssize(call.samples) - 1)].views;
  return views[std::min(place % cameras, std::ssize(views) - 1)];
}

void resize_images(Tape& tape, const Canvas& canvas, Patching patching, Index cameras, const at::Tensor& patches) {
  Resizing resizing(tape, cameras, patches.size(0));
  Slot images = resizing.pixels(canvas.side);
  Index side = canvas.side;
  for (std::size_t i = 0; i < canvas.steps.size(); ++i) {
    images = resizing.step(images, std::exchange(side, canvas.steps[i].side), canvas.steps[i], i);
  }
  resizing.cut(resizing.normalized(images, side), side, patching, patches);
}

Slot upload_patches(Tape& tape, graph::Length rows, Index cameras, at::IntArrayRef dims) {
  const auto copy = [rows, cols = dims[2]](const View& view, Index /*place*/, float* out) {
    std::copy_n(static_cast<const float*>(view.pixels), rows.at(view.feed.counts) * cols, out);
  };
  return Resizing(tape, cameras, dims[0]).upload<float>({dims[1], dims[2]}, copy);
}

}  // namespace sinew::aten
