#include "backends/cpu/kernels/kernels.h"

#include <fmt/ranges.h>

#include "backends/cpu/kernels/amx.h"
#include "backends/cpu/kernels/features.h"
#include "base/error.h"

// Highway's other targets would duplicate one of these, or have vectors of no fixed size.
#define HWY_DISABLED_TARGETS ~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/kernels.cpp"
#include <hwy/foreach_target.h>
// These includes must follow foreach_target.h.
#include <hwy/highway.h>

#include "backends/cpu/kernels/attention-inl.h"
#include "backends/cpu/kernels/matmul-inl.h"
#include "backends/cpu/kernels/narrowing-inl.h"
#include "backends/cpu/kernels/rowwise-inl.h"
#include "backends/cpu/kernels/winograd-inl.h"

namespace sinew::cpu::HWY_NAMESPACE {

/// Returns the kernels that use these dot-product instructions for bf16, for int8 and for fast attention.
template <class ForBf16, class ForInt8, class ForAttention>
Kernels kernels_of(std::string_view name) {
  return {.name = name,
          .f32 = kMatmul<FloatDot>,
          .bf16 = kMatmul<ForBf16>,
          .int8 = kMatmul<ForInt8>,
          .exact_attention = attention_around<FloatDot>(),
          .fast_attention = attention_around<ForAttention>(),
          .add_remainders = add_remainders<ForInt8>,
          .scale_shift = scale_shift,
          .maximum = maximum,
          .activate = activate,
          .finish = finish<ForBf16>,
          .norm = norm,
          .exponentiate = exponentiate,
          .multiply_by = multiply_by,
          .rows_to_columns = rows_to_columns,
          .row_to_panels = row_to_panels,
          .to_points = to_points,
          .from_points = from_points,
          .rope = rope,
          .round_to_bf16 = round_to_bf16,
          .narrow_to_bf16 = narrow_to_bf16<ForBf16>,
          .narrow_to_int16 = narrow_to_int16,
          .widen_bf16 = widen_bf16,
          .take_bf16_term = take_bf16_term,
          .dot = dot,
          .add_scaled = add_scaled,
          .rotate = rotate,
          .finest_scale = finest_scale,
          .quantize = quantize};
}

/// Appends the kernel sets that this CPU supports for the current Highway target, best first.
void offer([[maybe_unused]] const Features& features, std::vector<Kernels>& found) {
#if HWY_TARGET == HWY_AVX3
  // AMX needs these kernels around it, whose vector is as long as its chunk.
  if (features.amx) found.push_back(with_amx(kernels_of<Bf16Dot, VnniDot, Bf16Dot>("amx")));
  if (features.avx512_bf16) found.push_back(kernels_of<Bf16Dot, VnniDot, Bf16Dot>("avx512-bf16"));
  if (features.avx512_vnni) found.push_back(kernels_of<FloatDot, VnniDot, VnniInt16Dot>("avx512-vnni"));
  found.push_back(kernels_of<FloatDot, PairsDot, Int16Dot>("avx512"));
#elif HWY_TARGET == HWY_AVX2
  if (features.avx_vnni) found.push_back(kernels_of<FloatDot, VnniDot, VnniInt16Dot>("avx-vnni"));
  found.push_back(kernels_of<FloatDot, PairsDot, Int16Dot>("avx2"));
#elif HWY_TARGET == HWY_SSE2
  found.push_back(kernels_of<FloatDot, PortableInt8Dot, Int16Dot>("sse2"));
#elif HWY_TARGET == HWY_NEON_WITHOUT_AES
  if (features.neon_bf16) found.push_back(kernels_of<Bf16Dot, SignedDot, Bf16Dot>("neon-bf16"));
  if (features.neon_dot) found.push_back(kernels_of<FloatDot, SignedDot, FloatDot>("neon-dot"));
  found.push_back(kernels_of<FloatDot, PortableInt8Dot, FloatDot>("neon"));
#endif
}

}  // namespace sinew::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace sinew::cpu {

const std::vector<Kernels>& supported_kernels() {
  // The list is never destroyed, because a thread may still be computing while the process exits.
  static const std::vector<Kernels>& supported = *new auto([] {
    const Features features = detect_features();
    std::vector<Kernels> found;
    const auto consider = [&](std::int64_t target, void (*offer)(const Features&, std::vector<Kernels>&)) {
      if (offer != nullptr && (hwy::SupportedTargets() & target) != 0) offer(features, found);
    };
    consider(HWY_AVX3, HWY_CHOOSE_AVX3(offer));
    consider(HWY_AVX2, HWY_CHOOSE_AVX2(offer));
    consider(HWY_SSE2, HWY_CHOOSE_SSE2(offer));
    consider(HWY_NEON_WITHOUT_AES, HWY_CHOOSE_NEON_WITHOUT_AES(offer));
    return found;
  }());
  return supported;
}

const Kernels& select_kernels(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Kernels& kernels : supported_kernels()) {
    if (name.empty() || name == kernels.name) return kernels;
    names.push_back(kernels.name);
  }
  fail("this CPU cannot run the instruction set {:?}; it has {}", name, fmt::join(names, ", "));
}

}  // namespace sinew::cpu
#endif
