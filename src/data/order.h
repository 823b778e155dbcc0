#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <vector>

#include "base/numbers.h"

namespace sinew::data {

/// Returns the frame at a position of an endless shuffled stream, which has each frame once per epoch. No list is
/// stored: a Feistel network permutes a range whose size is a power of four, and is repeated until the result is a
/// valid frame.
constexpr Index shuffled(Index position, Index frames, std::uint64_t seed) {
  constexpr int kRounds = 8;
  const std::uint64_t key = split_mix(seed, position / frames);
  const Index half = std::max<Index>(2, (std::bit_width(static_cast<std::uint64_t>(frames - 1)) + 1) / 2);
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  std::uint64_t x = position % frames;
  do {
    for (int round = 0; round < kRounds; ++round) {
      x = (x & mask) << half | (((x >> half) ^ split_mix(split_mix(key, round), x & mask)) & mask);
    }
  } while (x >= static_cast<std::uint64_t>(frames));
  return static_cast<Index>(x);
}

/// Picks up to `most` of `all` frames, spread evenly over them.
inline std::vector<Index> spread_frames(Index all, Index most) {
  std::vector<Index> frames;
  for (Index i = 0, count = std::min(all, most); i < count; ++i) {
    // With equal steps, episodes of equal length would all be sampled at the same moment of the task. The golden ratio
    // spreads the moments evenly.
    const double moment = std::fmod(static_cast<double>(i + 1) * std::numbers::phi, 1);
    const Index first = i * all / count;
    const Index length = (i + 1) * all / count - first;
    frames.push_back(first + static_cast<Index>(moment * static_cast<double>(length)));
  }
  return frames;
}

}  // namespace sinew::data
