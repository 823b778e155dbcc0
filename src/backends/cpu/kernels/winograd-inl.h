// The transforms of Winograd's convolution F(2 x 2, 3 x 3). Highway includes this file once for each instruction set.
#if defined(SINEW_WINOGRAD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SINEW_WINOGRAD_INL_H
#undef SINEW_WINOGRAD_INL_H
#else
#define SINEW_WINOGRAD_INL_H
#endif

#include <array>

#include "backends/cpu/kernels/rowwise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sinew::cpu::HWY_NAMESPACE {

HWY_INLINE std::array<Vector, 4> pixels_to_points(Vector a, Vector b, Vector c, Vector d) {
  return {hn::Sub(a, c), hn::Add(b, c), hn::Sub(c, b), hn::Sub(b, d)};
}

template <class Sums>
HWY_INLINE std::array<Sums, 2> points_to_results(Sums a, Sums b, Sums c, Sums d) {
  return {hn::Add(a, hn::Add(b, c)), hn::Sub(hn::Sub(b, c), d)};
}

HWY_FLATTEN inline void to_points(const float* const* pixels, const float* factors, Index count, float* points,
                                  Index step) {
  for_each_slice(count, [&](auto slice) HWY_ATTR {
    std::array<Vector, 4> rows[4];
    SINEW_UNROLLED for (Index y = 0; y < 4; ++y) {
      const float* const* row = pixels + 4 * y;
      rows[y] = pixels_to_points(slice.load(row[0]), slice.load(row[1]), slice.load(row[2]), slice.load(row[3]));
    }
    const Vector factor = factors != nullptr ? slice.load(factors) : all(1);
    SINEW_UNROLLED for (Index x = 0; x < 4; ++x) {
      const std::array<Vector, 4> column = pixels_to_points(rows[0][x], rows[1][x], rows[2][x], rows[3][x]);
      SINEW_UNROLLED for (Index y = 0; y < 4; ++y) slice.store(hn::Mul(column[y], factor), points + (4 * y + x) * step);
    }
  });
}

/// Integer sums are transformed as they are, which is exact, so that only four results have to be scaled.
template <class Sum, class Function>
HWY_INLINE void finish_square(const SquareArgs args, const Function& function) {
  for_each_slice(args.cols, [&](auto slice) HWY_ATTR {
    const auto point = [&](Index index) HWY_ATTR { return as<Sum>(slice.load(args.sums + index * args.step)); };
    std::array<hn::Vec<Tag<Sum>>, 2> rows[4];
    SINEW_UNROLLED for (Index y = 0; y < 4; ++y) {
      rows[y] = points_to_results(point(4 * y), point(4 * y + 1), point(4 * y + 2), point(4 * y + 3));
    }
    const Vector shift = args.bias != nullptr ? slice.load(args.bias) : all(0);
    const auto with_bias = [&](auto sum) HWY_ATTR {
      if constexpr (std::is_same_v<Sum, float>) {
        return hn::Add(sum, shift);
      } else {
        return hn::MulAdd(hn::ConvertTo(Floats(), sum), hn::Mul(slice.load(args.scales), all(args.scale)), shift);
      }
    };
    SINEW_UNROLLED for (Index x = 0; x < 2; ++x) {
      const auto column = points_to_results(rows[0][x], rows[1][x], rows[2][x], rows[3][x]);
      SINEW_UNROLLED for (Index y = 0; y < 2; ++y) {
        const Index place = args.places[2 * y + x];
        if (place < 0) continue;
        Vector result = with_bias(column[y]);
        if (args.residual != nullptr) result = hn::Add(result, slice.load(args.residual + place));
        slice.store(function(result), args.out + place);
      }
    }
  });
}

HWY_FLATTEN inline void from_points(const SquareArgs& args) {
  with_activation(args.activation, [&](const auto& function) HWY_ATTR {
    args.scales != nullptr ? finish_square<std::int32_t>(args, function) : finish_square<float>(args, function);
  });
}

}  // namespace sinew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
