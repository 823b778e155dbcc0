// The kernels that trade accuracy for speed must stay within their stated errors, for every kind of value.
#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "support/kernel_sets.h"

namespace sinew::testing {
namespace {

TEST(Narrowing, RoundsTiesToEvenAndKeepsWhatIsNotFinite) {
  const std::vector<std::pair<std::uint32_t, std::uint16_t>> cases = {
      {0x3F808000, 0x3F80}, {0x3F818000, 0x3F82}, {0x3F808001, 0x3F81}, {0xBF817FFF, 0xBF81},
      {0x7F7FFFFF, 0x7F80}, {0xFF800000, 0xFF80}, {0x80000000, 0x8000}};
  // The length is odd, and covers both halves of a pair of the widest vectors.
  constexpr Index kCount = 51;
  std::vector<float> values;
  for (Index i = 0; i < kCount - 1; ++i) values.push_back(std::bit_cast<float>(cases[i % cases.size()].first));
  values.push_back(std::bit_cast<float>(0x7F800001));  // Truncating this NaN would give infinity.
  for (const cpu::Kernels& kernels : tested_kernels()) {
    std::array<float, (kCount + 1) / 2> words{};
    kernels.narrow_to_bf16(values.data(), kCount, words.data());
    const auto halves = std::bit_cast<std::array<std::uint16_t, kCount + 1>>(words);
    for (Index i = 0; i < kCount - 1; ++i) EXPECT_EQ(halves[i], cases[i % cases.size()].second) << kernels.name;
    EXPECT_GT(halves[kCount - 1] & 0x7FFF, 0x7F80) << kernels.name;
    EXPECT_EQ(halves[kCount], 0) << kernels.name;
  }
}

TEST(Int8Activations, AreWithinTheirStatedError) {
  // The sums stand for every multiple of 1/64 between -100 and 100.
  constexpr Index kReach = 6400;
  constexpr float kStep = 1.0F / 64;
  std::vector<float> sums;
  for (Index i = -kReach; i <= kReach; ++i) sums.push_back(std::bit_cast<float>(static_cast<std::int32_t>(i)));
  const std::vector<float> ones(sums.size(), 1);
  const cpu::RowScales scales{{kStep, 0}, 0};
  for (const auto activation : {graph::Activation::silu, graph::Activation::gelu_tanh}) {
    for (const cpu::Kernels& kernels : tested_kernels()) {
      std::vector<float> results(sums.size());
      kernels.finish({.activation = activation,
                      .activated = {.sums = sums.data(), .scales = ones.data(), .common = ones.data()},
                      .rows = 1,
                      .cols = std::ssize(sums),
                      .row_scales = &scales,
                      .out = results.data()});
      for (Index i = -kReach; i <= kReach; ++i) {
        const double x = static_cast<double>(i) * kStep;
        const double cubic = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
        const double exact =
            activation == graph::Activation::silu ? x / (1 + std::exp(-x)) : x * (1 + std::tanh(cubic)) / 2;
        ASSERT_NEAR(results[i + kReach], exact, 1e-4 * std::abs(exact) + 1e-12) << kernels.name << " at " << x;
      }
    }
  }
}

}  // namespace
}  // namespace sinew::testing
