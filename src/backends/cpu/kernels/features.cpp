#include "backends/cpu/kernels/features.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace sinew::cpu {
namespace {

[[maybe_unused]] bool bit(unsigned long word, int index) { return (word >> index & 1) != 0; }

#ifdef __x86_64__
struct Leaf {
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
};

Leaf extended_features(unsigned subleaf) {
  Leaf leaf;
  __get_cpuid_count(7, subleaf, &leaf.a, &leaf.b, &leaf.c, &leaf.d);
  return leaf;
}

bool may_use_tiles() {
  constexpr long kRequestPermission = 0x1023;
  constexpr long kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}
#endif

}  // namespace

Features detect_features() {
#ifdef __x86_64__
  const Leaf first = extended_features(0);
  const Leaf second = first.a >= 1 ? extended_features(1) : Leaf();
  return {.avx_vnni = bit(second.a, 4),
          .avx512_vnni = bit(first.c, 11),
          .avx512_bf16 = bit(first.c, 11) && bit(second.a, 5),
          .amx = bit(first.d, 22) && bit(first.d, 24) && bit(first.d, 25) && may_use_tiles()};
#elif defined(__aarch64__)
  const bool dot = bit(getauxval(AT_HWCAP), 20);
  return {.neon_dot = dot, .neon_bf16 = dot && bit(getauxval(AT_HWCAP2), 14)};
#else
  return {};
#endif
}

}  // namespace sinew::cpu
