#pragma once

#include <bit>
#include <cstdint>

#include "base/numbers.h"

namespace sinew::data {

/// SplitMix64's step. It makes a seed of a seed and a number.
constexpr std::uint64_t mix(std::uint64_t seed, std::uint64_t number) {
  std::uint64_t x = seed + (number + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

/// The frame at a position of an endless stream, which has each frame once an epoch. It keeps no list: a Feistel
/// network permutes a power of four, and is applied until the result is a frame.
constexpr Index shuffled(Index position, Index frames, std::uint64_t seed) {
  constexpr int kRounds = 8;
  const std::uint64_t key = mix(seed, position / frames);
  const Index half = std::max<Index>(2, (std::bit_width(static_cast<std::uint64_t>(frames - 1)) + 1) / 2);
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  std::uint64_t x = position % frames;
  do {
    for (int round = 0; round < kRounds; ++round) {
      x = (x & mask) << half | (((x >> half) ^ mix(mix(key, round), x & mask)) & mask);
    }
  } while (x >= static_cast<std::uint64_t>(frames));
  return static_cast<Index>(x);
}

}  // namespace sinew::data
