#include "backends/cpu/kernels/kernels.h"

#include <fmt/ranges.h>

#include "base/error.h"

// Other targets would only repeat one of these, or have vectors of no fixed size.
#define HWY_DISABLED_TARGETS ~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/kernels.cpp"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

#include "backends/cpu/kernels/matmul-inl.h"
#include "backends/cpu/kernels/rowwise-inl.h"

namespace sinew::cpu::HWY_NAMESPACE {

constexpr Kernels kKernels = {.tile_rows = kTileRows,
                              .panel_cols = kPanelCols,
                              .block_depth = kBlockDepth,
                              .multiply = multiply,
                              .saturate = saturate,
                              .scale_shift = scale_shift,
                              .activate = activate,
                              .norm = norm,
                              .softmax = softmax,
                              .rope = rope};

}  // namespace sinew::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace sinew::cpu {

const std::vector<Kernels>& supported_kernels() {
  static const std::vector<Kernels> kSupported = [] {
    std::vector<Kernels> found;
    const auto offer = [&](std::string_view name, std::int64_t target, const Kernels* kernels) {
      if (kernels != nullptr && (hwy::SupportedTargets() & target) != 0) found.emplace_back(*kernels).name = name;
    };
    offer("avx512", HWY_AVX3, HWY_CHOOSE_AVX3(kKernels));
    offer("avx2", HWY_AVX2, HWY_CHOOSE_AVX2(kKernels));
    offer("sse2", HWY_SSE2, HWY_CHOOSE_SSE2(kKernels));
    offer("neon", HWY_NEON_WITHOUT_AES, HWY_CHOOSE_NEON_WITHOUT_AES(kKernels));
    return found;
  }();
  return kSupported;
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
