// The dot-product instructions, which come and go apart from Highway's targets.
#pragma once

namespace sinew::cpu {

struct Features {
  bool avx_vnni = false;
  bool avx512_vnni = false;
  bool avx512_bf16 = false;
  bool amx = false;
  bool neon_dot = false;
  bool neon_bf16 = false;
};

/// Also asks Linux to let this process use AMX. Whether the vectors themselves can be used is for Highway to say.
Features detect_features();

}  // namespace sinew::cpu
