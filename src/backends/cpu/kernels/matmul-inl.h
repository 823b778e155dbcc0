// The matrix product's inner loops. Highway includes this once for each instruction set.
#if defined(SINEW_MATMUL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SINEW_MATMUL_INL_H
#undef SINEW_MATMUL_INL_H
#else
#define SINEW_MATMUL_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <type_traits>
#include <utility>

#include "backends/cpu/kernels/kernels.h"
#include "base/memory.h"

HWY_BEFORE_NAMESPACE();
namespace sinew::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr Index kLanes = hn::MaxLanes(Floats());

// A tile's sums take three quarters of the registers: 12 of 16, or 24 of 32.
constexpr Index kTileRows = kLanes == 16 ? 12 : 6;
constexpr Index kTileVectors = HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr bool kHasSpareRegisters = kLanes == 16;
constexpr Index kPanelCols = kTileVectors * kLanes;
constexpr Index kBlockDepth = kPanelCols > 16 ? 192 : 256;
/// In floats: far enough to hide the L3 cache, where a block of rows is when its first panel comes.
constexpr Index kRowsLookahead = 10 * kChunk * kTileRows;
static_assert(kPanelCols % kChunk == 0 && kBlockDepth % kChunk == 0);

#define SINEW_UNROLLED _Pragma("GCC unroll 32")

/// Keeps a factor alive until after its last product. An x86 multiply-add may overwrite any of its operands, and
/// if GCC lets it overwrite a factor, the sums wander between registers and spill.
HWY_INLINE void keep_in_register([[maybe_unused]] Vector factor, [[maybe_unused]] Vector& sum) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm("" : "+v"(sum.raw) : "v"(factor.raw));
#endif
}

/// So much for each chunk that four tiles, about a denoising step's rows, fetch all of a 16-bit block.
constexpr Index kPrefetchBytes = std::max(kCacheLine, kChunk * kPanelCols * 2 / 4);

/// Row `k` of a panel, at one vector of its columns. A 16-bit panel holds rows in pairs.
template <class Stored>
HWY_INLINE Vector load_weights(const Stored* panel, Index k, Index col) {
  if constexpr (std::is_same_v<Stored, float>) {
    return hn::Load(Floats(), panel + k * kPanelCols + col);
  } else {
    const auto pairs = hn::Load(hn::Repartition<Stored, Floats>(), panel + k / 2 * 2 * kPanelCols + 2 * col);
    return k % 2 == 0 ? hn::PromoteEvenTo(Floats(), pairs) : hn::PromoteOddTo(Floats(), pairs);
  }
}

template <class Stored>
HWY_INLINE void widen(const Stored* panel, Index depth, float* out) {
  for (Index at = 0; at < depth * kPanelCols; at += 2 * kPanelCols) {
    SINEW_UNROLLED for (Index i = 0; i < 2 * kPanelCols; i += kLanes) {
      hn::Store(load_weights(panel + at, i / kPanelCols, i % kPanelCols), Floats(), out + at + i);
    }
  }
}

/// Prefetches once for each chunk, every `step` bytes from `ahead` on. A 16-bit panel is widened on the way, for
/// the tiles after this one.
template <Index kRows, class Stored>
HWY_INLINE void multiply_tile(const PanelProduct& product, const float* a, const Stored* b, float* c,
                              const std::byte* ahead, Index step) {
  const Floats d;
  const Index stride = product.c_stride;
  Vector sums[kRows][kTileVectors];
  SINEW_UNROLLED for (Index r = 0; r < kRows; ++r) {
    SINEW_UNROLLED for (Index v = 0; v < kTileVectors; ++v) sums[r][v] = hn::Zero(d);
    SINEW_UNROLLED for (Index col = 0; col < kPanelCols; col += 16) __builtin_prefetch(c + r * stride + col, 1);
  }

  float* widened = product.widened;
  for (const Stored* const end = b + product.depth * kPanelCols; b != end;
       b += kChunk * kPanelCols, a += kChunk * kTileRows, ahead += step) {
    SINEW_UNROLLED for (Index i = 0; i < kPrefetchBytes; i += kCacheLine) __builtin_prefetch(ahead + i, 0, 2);
    SINEW_UNROLLED for (Index i = 0; i < kChunk * kTileRows; i += 16) __builtin_prefetch(a + kRowsLookahead + i);
    SINEW_UNROLLED for (Index k = 0; k < kChunk; ++k) {
      Vector weights[kTileVectors];
      SINEW_UNROLLED for (Index v = 0; v < kTileVectors; ++v) {
        weights[v] = load_weights(b, k, v * kLanes);
        if constexpr (!std::is_same_v<Stored, float>) {
          hn::Store(weights[v], d, std::exchange(widened, widened + kLanes));
        }
      }
      SINEW_UNROLLED for (Index r = 0; r < kRows; ++r) {
        const Vector x = hn::Set(d, a[r * kChunk + k]);
        SINEW_UNROLLED for (Index v = 0; v < kTileVectors; ++v) sums[r][v] = hn::MulAdd(x, weights[v], sums[r][v]);
        keep_in_register(x, sums[r][kTileVectors - 1]);
      }
      SINEW_UNROLLED for (Index v = 0; v < kTileVectors; ++v) keep_in_register(weights[v], sums[kRows - 1][v]);
    }
  }

  const bool accumulate = product.accumulate;
  SINEW_UNROLLED for (Index r = 0; r < kRows; ++r) {
    SINEW_UNROLLED for (Index v = 0; v < kTileVectors; ++v) {
      float* out = c + r * stride + v * kLanes;
      hn::Store(accumulate ? hn::Add(sums[r][v], hn::Load(d, out)) : sums[r][v], d, out);
    }
  }
}

template <Index kRows>
HWY_INLINE void multiply_last_tile(const PanelProduct& product, Index rows, const float* a, const float* b, float* c) {
  if (rows == kRows) {
    multiply_tile<kRows>(product, a, b, c, product.upcoming, 0);
  } else if constexpr (kRows > 1) {
    multiply_last_tile<kRows - 1>(product, rows, a, b, c);
  }
}

inline void multiply(const PanelProduct& product) {
  const Index bytes_per_tile = product.depth / kChunk * kPrefetchBytes;
  const float* a = product.a;
  float* c = product.c;
  Index fetched = 0;
  Index rows = product.rows;
  const auto next_tile = [&](const auto* b) HWY_ATTR {
    const bool more = fetched < product.upcoming_bytes;
    multiply_tile<kTileRows>(product, a, b, c, product.upcoming + (more ? fetched : 0), more ? kPrefetchBytes : 0);
    fetched += bytes_per_tile;
    rows -= kTileRows;
    a += kTileRows * product.depth;
    c += kTileRows * product.c_stride;
  };

  const auto* bf16 = reinterpret_cast<const hwy::bfloat16_t*>(product.b);
  if (product.dtype == DType::f16) {
    widen(reinterpret_cast<const hwy::float16_t*>(product.b), product.depth, product.widened);
  } else if (product.dtype == DType::bf16 && kHasSpareRegisters && rows >= kTileRows) {
    next_tile(bf16);
  } else if (product.dtype == DType::bf16) {
    widen(bf16, product.depth, product.widened);
  }
  const float* b = product.dtype == DType::f32 ? reinterpret_cast<const float*>(product.b) : product.widened;
  while (rows >= kTileRows) next_tile(b);
  multiply_last_tile<kTileRows - 1>(product, rows, a, b, c);
}

inline double saturate(Index rounds) {
  constexpr Index kChains = kTileRows * kTileVectors;
  const Floats d;
  volatile float opaque = 0.5F;  // Keeps the compiler from working out the loop.
  const Vector half = hn::Set(d, opaque);
  Vector chains[kChains];
  SINEW_UNROLLED for (Vector& chain : chains) chain = hn::Set(d, opaque);
  for (Index round = 0; round < rounds; ++round) {
    SINEW_UNROLLED for (Vector& chain : chains) chain = hn::MulAdd(chain, half, half);
  }
  SINEW_UNROLLED for (const Vector& chain : chains) opaque = hn::ReduceSum(d, chain);
  return static_cast<double>(2 * rounds * kChains * kLanes);
}

#undef SINEW_UNROLLED

}  // namespace sinew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
