#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>

namespace sinew {

/// The type of sizes and offsets. It is signed and 64 bits wide, so that their products do not overflow.
using Index = std::ptrdiff_t;

constexpr Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index multiple) { return ceil_div(value, multiple) * multiple; }

/// Derives a new seed from a seed and a number, with one step of SplitMix64.
constexpr std::uint64_t split_mix(std::uint64_t seed, std::uint64_t number) {
  std::uint64_t x = seed + (number + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

/// Turns random bits into a number from 0 to below 1.
constexpr double as_uniform(std::uint64_t bits) { return static_cast<double>(bits >> 11) * 0x1p-53; }

inline bool is_finite_float(double value) { return std::abs(value) <= std::numeric_limits<float>::max(); }

/// Converts to float, giving infinity on overflow, where a plain cast would be undefined.
inline float to_float(double value) {
  return static_cast<float>(is_finite_float(value) ? value : value * std::numeric_limits<double>::infinity());
}

inline std::optional<Index> first_not_finite(std::span<const float> values) {
  const auto found = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  return found == values.end() ? std::nullopt : std::optional(found - values.begin());
}

}  // namespace sinew
