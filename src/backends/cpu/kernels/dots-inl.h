// The dot-product instructions. Highway includes this file once for each instruction set.
#if defined(SINEW_DOTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SINEW_DOTS_INL_H
#undef SINEW_DOTS_INL_H
#else
#define SINEW_DOTS_INL_H
#endif

#include "backends/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sinew::cpu::HWY_NAMESPACE {

/// In each subclass, `add(x, weights, sums)` adds to each lane the dot product of a word of the row and a word of a
/// column. On x86 it is volatile assembly, because otherwise GCC reorders it and spills a sum, which costs 10% of the
/// throughput.
template <Precision kOfWords, bool kIsNative = true>
struct Dot {
  static constexpr Precision kPrecision = kOfWords;
  static constexpr bool kBeatsF32 = kIsNative;
  static constexpr Index kChunk = 8;
  /// Whether the accumulators are too narrow for more than one chunk. If so, each chunk has an extra word that holds
  /// their initial value.
  static constexpr bool kIsNarrow = false;
  static constexpr Int8Operands kOperands{};

  HWY_INLINE static Vector join(Vector sums, Vector earlier) {
    if constexpr (!is_integer(kOfWords)) return hn::Add(sums, earlier);
    return as<float>(hn::Add(as<std::int32_t>(sums), as<std::int32_t>(earlier)));
  }

  /// Rounds two vectors to one of bfloat16, with ties to even.
  HWY_INLINE static Vector narrow(Vector first, Vector second) {
    return high_halves(bf16_in_high_halves(first), bf16_in_high_halves(second));
  }
};

struct FloatDot : Dot<Precision::f32, false> {
  HWY_INLINE static Vector add(Vector x, Vector weights, Vector sums) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sums.raw) : "v"(x.raw), "v"(weights.raw));
    return sums;
#else
    return hn::MulAdd(x, weights, sums);
#endif
  }
};

/// The fallback for a CPU with no int8 dot-product instruction.
struct PortableInt8Dot : Dot<Precision::int8, false> {
  HWY_INLINE static Vector add(Vector x, Vector weights, Vector sums) {
    return as<float>(hn::SumOfMulQuadAccumulate(Tag<std::int32_t>(), as<std::int8_t>(x), as<std::int8_t>(weights),
                                                as<std::int32_t>(sums)));
  }
};

struct Int16Dot : Dot<Precision::int16> {
  HWY_INLINE static Vector add(Vector x, Vector weights, Vector sums) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    Vector pairs;
    asm volatile("vpmaddwd %[x], %[w], %[p]\n\tvpaddd %[p], %[s], %[s]"
                 : [s] "+v"(sums.raw), [p] "=&v"(pairs.raw)
                 : [w] "v"(weights.raw), [x] "v"(x.raw));
    return sums;
#else
    return join(as<float>(hn::WidenMulPairwiseAdd(Tag<std::int32_t>(), as<std::int16_t>(x), as<std::int16_t>(weights))),
                sums);
#endif
  }
};

// These instructions are written in assembly, because Highway lacks them or has them only in targets that require many
// other features.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2

/// Without VNNI, x86 multiplies bytes into 16-bit sums of pairs. Widening each sum at once would cost a third of the
/// throughput, so they accumulate in 16 bits over a chunk. They cannot overflow: by the Cauchy-Schwarz inequality, a
/// chain's sum is at most the product of its operands' L2 norms, and rounding raises each norm by at most 2. A pair
/// cannot saturate either, since it is at most 255 * 128. The sums' initial value cancels the weights' zero point,
/// modulo 2^16.
struct PairsDot : Dot<Precision::int8> {
  static constexpr bool kIsNarrow = true;
  /// The two norm limits multiply to just under 2^15. The weights get the larger one, because their errors are the same
  /// for every token and so accumulate.
  static constexpr Int8Operands kOperands{.rows = {.pair_sum = 126.9F, .chain_norm = 147},
                                          .weights = {.chain_norm = 217, .offset = 128}};

  HWY_INLINE static Vector add(Vector x, Vector weights, Vector sums) {
    Vector pairs;
    asm volatile("vpmaddubsw %[x], %[w], %[p]\n\tvpaddw %[p], %[s], %[s]"
                 : [s] "+v"(sums.raw), [p] "=&v"(pairs.raw)
                 : [w] "v"(weights.raw), [x] "v"(x.raw));
    return sums;
  }

  HWY_INLINE static Vector join(Vector sums, Vector earlier) {
    const auto ones = hn::Set(Tag<std::int16_t>(), 1);
    return Dot::join(as<float>(hn::WidenMulPairwiseAdd(Tag<std::int32_t>(), as<std::int16_t>(sums), ones)), earlier);
  }

  HWY_INLINE static void write_start(float* chunk) {
    const auto offsets = as<float>(hn::Set(Tag<std::uint8_t>(), kOperands.weights.offset));
    auto start = hn::Neg(as<std::int16_t>(add(hn::LoadN(Floats(), chunk, kChunk), offsets, all(0))));
    for_each_distance([&](auto swap) HWY_ATTR { start = hn::Add(start, as<std::int16_t>(swap(as<float>(start)))); });
    chunk[kChunk] = hn::GetLane(as<float>(start));
  }
};

struct VnniDot : Dot<Precision::int8> {
  static constexpr Int8Operands kOperands{.weights = {.offset = 128}, .zero_point = 128};

  HWY_INLINE static Vector add(Vector x, Vector weights, Vector sums) {
#if HWY_TARGET == HWY_AVX2
    asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(weights.raw), "x"(x.raw));
#else
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(weights.raw), "v"(x.raw));
#endif
    return sums;
  }
};

struct VnniInt16Dot : Dot<Precision::int16> {
  HWY_INLINE static Vector add(Vector x, Vector weights, Vector sums) {
#if HWY_TARGET == HWY_AVX2
    asm volatile("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums.raw) : "x"(weights.raw), "x"(x.raw));
#else
    asm volatile("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(weights.raw), "v"(x.raw));
#endif
    return sums;
  }
};

struct Bf16Dot : Dot<Precision::bf16> {
  HWY_INLINE static Vector add(Vector x, Vector weights, Vector sums) {
    asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(weights.raw), "v"(x.raw));
    return sums;
  }

  /// This flushes denormals to zero, as the dot product would anyway.
  HWY_INLINE static Vector narrow(Vector first, Vector second) {
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(first.raw) : "v"(first.raw), "v"(second.raw));
    return first;
  }
};

#elif HWY_TARGET == HWY_NEON_WITHOUT_AES

struct SignedDot : Dot<Precision::int8> {
  HWY_INLINE static Vector add(Vector x, Vector weights, Vector sums) {
    asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sums.raw) : "w"(weights.raw), "w"(x.raw));
    return sums;
  }
};

struct Bf16Dot : Dot<Precision::bf16> {
  HWY_INLINE static Vector add(Vector x, Vector weights, Vector sums) {
    asm(".arch armv8.2-a+bf16\n\tbfdot %0.4s, %1.8h, %2.8h" : "+w"(sums.raw) : "w"(weights.raw), "w"(x.raw));
    return sums;
  }

  HWY_INLINE static Vector narrow(Vector first, Vector second) {
    Vector both;
    asm(".arch armv8.2-a+bf16\n\tbfcvtn %0.4h, %1.4s\n\tbfcvtn2 %0.8h, %2.4s"
        : "=&w"(both.raw)
        : "w"(first.raw), "w"(second.raw));
    return both;
  }
};

#endif

}  // namespace sinew::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
