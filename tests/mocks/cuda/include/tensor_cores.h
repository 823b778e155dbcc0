// Replaces the tensor cores' instructions on the host. The layouts are those of PTX's mma.m16n8k16 and mma.m16n8k8, as
// CUTLASS states them in cute/atom/mma_traits_sm80.hpp.
#pragma once

#include <bit>

#include "backends/torch/module/cuda/device_code.h"

namespace sinew::aten::cuda {

/// Returns one of the values that a register holds. TF32 ignores the last 13 bits.
template <class Number>
float operand_in(unsigned word, int index) {
  const unsigned half = word >> (16 * index) & 0xFFFFU;
  if constexpr (std::is_same_v<Number, __half>) return std::bit_cast<__half>(static_cast<std::uint16_t>(half));
  return std::bit_cast<float>(std::is_same_v<Number, float> ? word & 0xFFFFE000U : half << 16);
}

template <class Number>
void mma(Number /*type*/, Floats<4>& sums, Pack<unsigned, 4> a, Pack<unsigned, 2> b) {
  constexpr int kPerWord = sizeof(unsigned) / sizeof(Number);
  constexpr int kDepth = 8 * kPerWord;
  struct Offer {
    Floats<4>* sums;
    Pack<unsigned, 4> a;
    Pack<unsigned, 2> b;
  };
  static Offer offers[cuda_on_host::kMaxThreads];
  offers[threadIdx.x] = {&sums, a, b};
  wait_at(cuda_on_host::own_warp(), kWarp, [&, lanes = offers + threadIdx.x / kWarp * kWarp] {
    float left[16][kDepth];
    float right[kDepth][8];
    for (int lane = 0; lane < kWarp; ++lane) {
      for (int i = 0; i < kPerWord; ++i) {
        const auto depth = [=](int half) { return half * kDepth / 2 + lane % 4 * kPerWord + i; };
        for (int w = 0; w < 4; ++w) {
          left[lane / 4 + w % 2 * 8][depth(w / 2)] = operand_in<Number>(lanes[lane].a.at[w], i);
        }
        for (int w = 0; w < 2; ++w) right[depth(w)][lane / 4] = operand_in<Number>(lanes[lane].b.at[w], i);
      }
    }
    for (int row = 0; row < 16; ++row) {
      float products[8] = {};
      for (int k = 0; k < kDepth; ++k) {
        for (int n = 0; n < 8; ++n) products[n] += left[row][k] * right[k][n];
      }
      for (int n = 0; n < 8; ++n) lanes[row % 8 * 4 + n / 2].sums->at[row / 8 * 2 + n % 2] += products[n];
    }
  });
}

}  // namespace sinew::aten::cuda
