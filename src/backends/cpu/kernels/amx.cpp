// Matmul kernels for Intel AMX, whose tile registers each hold 16 rows of 16 words. Tiles 0 to 3 hold 32 x 32 sums, 4
// and 5 the activations, and 6 and 7 the weights.
#include "backends/cpu/kernels/amx.h"

#ifdef __x86_64__
#include <array>
#include <cstring>

#include "base/memory.h"

namespace sinew::cpu {
namespace {

constexpr Index kSide = 16;
constexpr Index kTileWords = kSide * kSide;
constexpr Index kWordBytes = sizeof(float);

void configure_tiles() {
  alignas(kCacheLine) static constexpr std::array<std::uint8_t, 64> kConfig = [] {
    std::array<std::uint8_t, 64> config{1};
    for (int tile = 0; tile < 8; ++tile) {
      config[16 + 2 * tile] = kSide * kWordBytes;
      config[48 + tile] = kSide;
    }
    return config;
  }();
  asm volatile("ldtilecfg %0" : : "m"(kConfig));
}

void release_tiles() { asm volatile("tilerelease"); }

// These use inline assembly, because GCC's intrinsics do not declare which memory they access.
template <int kTile>
void load(const float* from, Index stride) {
  asm volatile("tileloadd (%0,%1), %%tmm%c2" : : "r"(from), "r"(stride * kWordBytes), "n"(kTile) : "memory");
}

/// Loads activations with a streaming hint, so that they do not evict the weight panel from the L1 cache.
template <int kTile>
void stream(const float* from) {
  asm volatile("tileloaddt1 (%0,%1), %%tmm%c2" : : "r"(from), "r"(kSide * kWordBytes), "n"(kTile) : "memory");
}

template <int kTile>
void store(float* to, Index stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1)" : : "r"(to), "r"(stride * kWordBytes), "n"(kTile) : "memory");
}

template <int kTile>
void start(const PanelArgs& args, const float* c) {
  if (args.accumulate) return load<kTile>(c, args.c_stride);
  asm volatile("tilezero %%tmm%c0" : : "n"(kTile));
}

template <Precision kPrecision, int kSums>
void add() {
  if constexpr (kPrecision == Precision::int8) {  // NOLINT(bugprone-branch-clone): the instructions differ.
    asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "n"(kSums), "n"(4 + kSums / 2), "n"(6 + kSums % 2));
  } else {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "n"(kSums), "n"(4 + kSums / 2), "n"(6 + kSums % 2));
  }
}

float* spread(const float* row, Index words, float* out, Index step) {
  for (; words >= kSide; words -= kSide, row += kSide, out += step) std::memcpy(out, row, kSide * kWordBytes);
  if (words > 0) std::fill(std::copy_n(row, words, out), out + kSide, 0.0F);
  return out;
}

/// Rows are computed 16 at a time, so the sums past the last row may be overwritten with garbage.
template <Precision kPrecision>
void multiply_tiles(const PanelArgs& args) {
  // With this much prefetched for each chunk, 64 rows fetch a whole block.
  constexpr Index kPrefetchBytes = kTileWords * kWordBytes;
  const float* a = args.a;
  Index fetched = 0;
  for (Index row = 0; row < args.rows; row += 2 * kSide) {
    float* upper = args.c + row * args.c_stride;
    float* lower = upper + kSide * args.c_stride;
    const bool has_lower = row + kSide < args.rows;
    start<0>(args, upper);
    start<1>(args, upper + kSide);
    if (has_lower) {
      start<2>(args, lower);
      start<3>(args, lower + kSide);
    }
    const auto* b = reinterpret_cast<const float*>(args.b);
    for (Index chunk = 0; chunk < args.chunks; ++chunk, a += 2 * kTileWords, b += 2 * kTileWords) {
      stream<4>(a);
      load<6>(b, 2 * kSide);
      add<kPrecision, 0>();
      load<7>(b + kSide, 2 * kSide);
      add<kPrecision, 1>();
      if (has_lower) {
        stream<5>(a + kTileWords);
        add<kPrecision, 2>();
        add<kPrecision, 3>();
      }
      for (const Index end = std::min(fetched + kPrefetchBytes, args.upcoming_bytes); fetched < end;
           fetched += kCacheLine) {
        __builtin_prefetch(args.upcoming + fetched, 0, 2);
      }
    }
    store<0>(upper, args.c_stride);
    store<1>(upper + kSide, args.c_stride);
    if (has_lower) {
      store<2>(lower, args.c_stride);
      store<3>(lower + kSide, args.c_stride);
    }
  }
}

MatmulKernel amx_matmul(Precision precision) {
  const bool is_int8 = precision == Precision::int8;
  return {.precision = precision,
          .beats_f32 = true,
          .tile_rows = 2 * kSide,
          .panel_cols = 2 * kSide,
          .chunk_words = kSide,
          .chunk_stride = kSide,
          .block_chunks = 16,
          .spread = spread,
          .multiply = is_int8 ? multiply_tiles<Precision::int8> : multiply_tiles<Precision::bf16>,
          .configure = configure_tiles,
          .release = release_tiles};
}

}  // namespace

Kernels with_amx(Kernels kernels) {
  kernels.bf16 = kernels.fast_attention.matmul = amx_matmul(Precision::bf16);
  kernels.int8 = amx_matmul(Precision::int8);
  kernels.splits_f32 = true;
  return kernels;
}

}  // namespace sinew::cpu
#endif
