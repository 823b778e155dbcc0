// The events that every profile format is read into.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/numbers.h"

namespace sinew::profile {

/// Times are integers, because a double holds a time since the epoch only to a quarter of a microsecond.
using Nanoseconds = std::int64_t;
constexpr Nanoseconds kLatest = 4'000'000'000'000'000'000;
constexpr Nanoseconds kLongest = 1'000'000'000'000'000;

/// Parses a decimal number of microseconds. Returns nothing for other text, or for a time past kLatest.
std::optional<Nanoseconds> parse_microseconds(std::string_view text);

struct Interval {
  Nanoseconds start = 0;
  Nanoseconds duration = -1;  ///< It is negative if there is no such interval.

  void keep_longer(const Interval& other) {
    if (other.duration > duration) *this = other;
  }
};

/// An index into Names, where 0 is the empty string.
using Name = std::uint32_t;

/// Interns strings. Once they take more than kMaxBytes, every new string becomes kOthers.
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
  // These happen on the host.
  step,
  annotation,
  host_operator,
  runtime,     ///< A call of CUDA or CANN.
  background,  ///< Python functions and task queues appear only in the timeline.
  // These happen on the device.
  compute,
  communication,  ///< A whole collective.
  copy,
  fill,
  signal,    ///< Waits and notifications appear only in the timeline.
  transfer,  ///< A collective's data transfer over one link.
  // These have no duration.
  launch,   ///< The host asked for the kernel with this `link`.
  arrival,  ///< The kernel with this `link` starts a nanosecond later.
  memory,
  allocation,
  clock,  ///< From now on, the device's cores run at `amount` MHz.
  // The lane decides this event's kind, but the lane's name may come last in the file.
  by_lane,
};

enum class Core : std::uint8_t { unknown, cube, vector, mixed, ai_cpu };
/// What one of the small tasks of an Ascend collective does, if it is no `transfer`.
enum class Task : std::uint8_t { other, wait, rdma_payload };
constexpr int kCores = 5;
constexpr std::int32_t kNoStep = -1;

struct Event {
  Nanoseconds start = 0;
  Nanoseconds duration = 0;
  /// A non-zero value ties a kernel to its launch. A `memory` event keeps the reserved bytes here instead.
  std::uint64_t link = 0;
  /// This is a kernel's FLOP count, or the bytes of a collective, transfer or allocation. A `memory` event keeps the
  /// total allocated bytes here.
  double amount = 0;
  Name name = 0;
  Name type = 0;    ///< A transfer has its link's type, and the name "source destination".
  Name shapes = 0;  ///< Shapes are written like "2,3;3,4 -> 2,4".
  Name stack = 0;   ///< This is the call stack, if the profile has it as text.
  std::uint32_t lane = 0;
  std::int32_t step = kNoStep;
  std::int32_t peer = -1;    ///< A collective's task exchanges data or signals with this rank.
  std::uint16_t blocks = 0;  ///< An Ascend kernel is split into this many blocks, each of which takes one core.
  Task task = Task::other;
  bool is_compiled_for_any_shape = false;
  Kind kind = Kind::ignored;
  Core core = Core::unknown;
  /// These are percentages of a kernel's time, from Ascend's hardware counters.
  std::uint8_t multiplying = 0;
  std::uint8_t loading = 0;
  std::uint8_t busiest = 0;  ///< This is the highest percentage among all of a core's pipelines.

  Nanoseconds end() const { return start + duration; }
  Interval interval() const { return {start, duration}; }
};

}  // namespace sinew::profile
