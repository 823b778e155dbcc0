#include "support/kernel_sets.h"

#include <gtest/gtest.h>

#include <bit>
#include <cstring>

#include "backends/cpu/kernels/amx.h"

namespace sinew::testing {
namespace {

using cpu::Precision;

#ifdef __x86_64__
constexpr Index kTileSide = 32;
constexpr Index kTileDepth = 16;

thread_local bool has_configured_tiles = false;

template <Precision kPrecision>
std::uint32_t add_word(std::uint32_t sum, std::uint32_t a, std::uint32_t b) {
  if constexpr (kPrecision == Precision::int8) {
    for (int bit = 0; bit < 32; bit += 8) {
      sum += static_cast<std::int8_t>(a >> bit) * static_cast<std::int8_t>(b >> bit);
    }
    return sum;
  } else {
    const auto product = [](std::uint32_t x, std::uint32_t y) {
      return std::bit_cast<float>(x) * std::bit_cast<float>(y);
    };
    return std::bit_cast<std::uint32_t>(std::bit_cast<float>(sum) +
                                        (product(a << 16, b << 16) + product(a & 0xFFFF0000, b & 0xFFFF0000)));
  }
}

/// The real kernel may write garbage to the rows past the last, so this one fills them with NaN.
template <Precision kPrecision>
void multiply_like_amx(const cpu::PanelArgs& args) {
  ASSERT_TRUE(has_configured_tiles);
  const auto* b = reinterpret_cast<const std::uint32_t*>(args.b);
  for (Index row = 0; row < round_up(args.rows, kTileSide); ++row) {
    std::uint32_t sums[kTileSide] = {};
    if (args.accumulate) std::memcpy(sums, args.c + row * args.c_stride, sizeof sums);
    if (row >= args.rows) std::memset(sums, 0xFF, sizeof sums);
    for (Index k = 0; k < args.chunks * kTileDepth && row < args.rows; ++k) {
      const Index chunk = row / kTileSide * args.chunks + k / kTileDepth;
      const auto a =
          std::bit_cast<std::uint32_t>(args.a[(chunk * kTileSide + row % kTileSide) * kTileDepth + k % kTileDepth]);
      for (Index col = 0; col < kTileSide; ++col) {
        sums[col] = add_word<kPrecision>(sums[col], a, b[k * kTileSide + col]);
      }
    }
    std::memcpy(args.c + row * args.c_stride, sums, sizeof sums);
  }
}

cpu::Kernels with_simulated_amx(const cpu::Kernels& best) {
  cpu::Kernels kernels = cpu::with_amx(best);
  kernels.name = "simulated amx";
  kernels.bf16.multiply = kernels.fast_attention.matmul.multiply = multiply_like_amx<Precision::bf16>;
  kernels.int8.multiply = multiply_like_amx<Precision::int8>;
  for (cpu::MatmulKernel* matmul : {&kernels.bf16, &kernels.int8, &kernels.fast_attention.matmul}) {
    matmul->configure = [] { has_configured_tiles = true; };
    matmul->release = [] { has_configured_tiles = false; };
  }
  return kernels;
}
#endif

}  // namespace

const std::vector<cpu::Kernels>& tested_kernels() {
  static const std::vector<cpu::Kernels> kAll = [] {
    std::vector<cpu::Kernels> sets = cpu::supported_kernels();
#ifdef __x86_64__
    if (sets[0].name == "avx512-bf16") sets.push_back(with_simulated_amx(sets[0]));
#endif
    return sets;
  }();
  return kAll;
}

}  // namespace sinew::testing
