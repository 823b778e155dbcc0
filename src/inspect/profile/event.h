// What every kind of profile is read into.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/numbers.h"

namespace sinew::profile {

/// A double cannot hold a time since the epoch to better than a quarter of a microsecond.
using Nanoseconds = std::int64_t;
constexpr Nanoseconds kLatest = 4'000'000'000'000'000'000;
constexpr Nanoseconds kLongest = 1'000'000'000'000'000;

/// From microseconds in decimal digits. It gives nothing for other text, or past kLatest.
std::optional<Nanoseconds> parse_microseconds(std::string_view text);

/// A place in Names. 0 is the empty text.
using Name = std::uint32_t;

/// Keeps each text once. Past kMaxBytes in all, new ones become kOthers.
class Names {
 public:
  static constexpr Index kMaxBytes = Index{128} << 20;
  static constexpr std::size_t kMaxLength = 8192;
  static constexpr Name kOthers = 1;

  Names();
  Name of(std::string_view text);
  const std::string& operator[](Name name) const { return texts_[name]; }
  bool is_full() const { return bytes_ > kMaxBytes; }

 private:
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, Name> places_;
  Index bytes_ = 0;
};

enum class Kind : std::uint8_t {
  ignored,
  // On the host.
  step,
  annotation,
  host_operator,
  runtime,     ///< A call of CUDA or CANN.
  background,  ///< Only for the timeline: Python's functions, task queues.
  // On the device.
  compute,
  communication,  ///< A whole collective.
  copy,
  fill,
  signal,    ///< Only for the timeline: waits and notifications.
  transfer,  ///< One of a collective's moves over a link.
  // With no duration.
  launch,   ///< The host asked for the kernel with this `link`.
  arrival,  ///< The kernel with this `link` starts a nanosecond later.
  memory,
  allocation,
  // Known only by its lane, whose name may come last in the file.
  by_lane,
};

enum class Core : std::uint8_t { unknown, cube, vector, mixed, ai_cpu };
constexpr int kCores = 5;
constexpr std::int32_t kNoStep = -1;

struct Event {
  Nanoseconds start = 0;
  Nanoseconds duration = 0;
  /// Ties a kernel to its launch, unless it is 0. For `memory`, the reserved bytes.
  std::uint64_t link = 0;
  /// A kernel's floating-point operations, or bytes: of a collective, a transfer, an allocation, or all that is
  /// allocated.
  double amount = 0;
  Name name = 0;
  Name type = 0;    ///< A transfer's is that of its link, and its name is "source destination".
  Name shapes = 0;  ///< As "2,3;3,4 -> 2,4".
  std::uint32_t lane = 0;
  std::int32_t step = kNoStep;
  Kind kind = Kind::ignored;
  Core core = Core::unknown;
  /// In percent of a kernel's time, by Ascend's counters.
  std::uint8_t multiplying = 0;
  std::uint8_t loading = 0;

  Nanoseconds end() const { return start + duration; }
};

}  // namespace sinew::profile
