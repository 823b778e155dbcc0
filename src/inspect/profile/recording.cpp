#include "inspect/profile/recording.h"

#include "inspect/profile/operators.h"

namespace sinew::profile {
namespace {

/// Reads the rank from a file name such as profiler_info_3.json, in the folder or its parent.
std::optional<Index> rank_from_info_file(const Path& folder) {
  constexpr std::string_view kInfoPrefix = "profiler_info_";
  std::error_code error;
  for (const Path& place : {folder, folder / ".."}) {
    for (const auto& entry : std::filesystem::directory_iterator(place, error)) {
      const std::string stem = entry.path().stem();
      if (stem.starts_with(kInfoPrefix)) return whole_number(std::string_view(stem).substr(kInfoPrefix.size()));
    }
  }
  return std::nullopt;
}

void leave_out_strays(Recording& recording) {
  if (!recording.period.settle()) return;
  std::tie(recording.first, recording.last) = std::pair(kLatest, -kLatest);
  recording.events.replay([&](const Event& event) {
    if (event.kind == Kind::clock) return;
    if (!recording.period.holds(event)) {
      ++recording.impossible_events;
      return;
    }
    recording.first = std::min(recording.first, event.start);
    recording.last = std::max(recording.last, event.end());
  });
}

}  // namespace

std::optional<Nanoseconds> parse_microseconds(std::string_view text) {
  const char* next = text.begin();
  const auto at_digit = [&] { return next != text.end() && *next >= '0' && *next <= '9'; };
  Nanoseconds whole = 0;
  for (; at_digit() && whole <= kLatest / 1000; ++next) whole = whole * 10 + (*next - '0');
  Nanoseconds tenths = 0;
  if (next != text.begin() && next != text.end() && *next == '.') {
    ++next;
    for (const int unit : {1000, 100, 10, 1}) tenths += at_digit() ? (*next++ - '0') * unit : 0;
    while (at_digit()) ++next;
  }
  if (!text.empty() && next == text.end() && whole <= kLatest / 1000) return whole * 1000 + (tenths + 5) / 10;
  const std::optional<double> value = real_number(text);
  return value && std::abs(*value) <= kLatest / 1e3 ? std::optional(std::llround(*value * 1000)) : std::nullopt;
}

Names::Names() {
  of("");
  of("(others)");
}

Name Names::of(std::string_view text) {
  constexpr Index kOverhead = 128;
  text = text.substr(0, kMaxLength);
  if (const auto found = places_.find(text); found != places_.end()) return found->second;
  if (is_full()) return kOthers;
  bytes_ += std::ssize(text) + kOverhead;
  return places_.emplace(texts_.emplace_back(text), static_cast<Name>(places_.size())).first->second;
}

void Recording::add(const Event& event) {
  // A negative count that was written as an unsigned one is larger than this.
  constexpr double kLargestAmount = 1e18;
  const bool is_untimed =
      event.start == 0 && event.duration == 0 && event.kind >= Kind::compute && event.kind <= Kind::fill;
  if (event.start < -kLatest || event.start > kLatest || event.duration < 0 || event.duration > kLongest ||
      is_untimed || std::abs(event.amount) > kLargestAmount) {
    ++impossible_events;
    return;
  }
  if (event.kind == Kind::clock) {
    highest_clock = std::max(highest_clock, event.amount);
    return events.add(event);
  }
  job_ranks = std::max<Index>(job_ranks, Index{event.peer} + 1);
  period.add(event);
  first = std::min(first, event.start);
  last = std::max(last, event.end());
  has_host_steps |= event.kind == Kind::step;
  has_memory_totals |= event.kind == Kind::memory;
  events.add(event);
}

void Recording::add_host(Event event, std::string_view name) {
  constexpr std::string_view kStep = "ProfilerStep#";
  if (name.starts_with(kStep)) event.step = step_number(name.substr(kStep.size()));
  if (event.step != kNoStep) event.kind = Kind::step;
  event.name = names.of(name);
  add(event);
}

std::uint32_t Recording::lane_of(const Path& file, std::string_view process, std::string_view thread) {
  constexpr std::size_t kMaxLaneNameLength = 200;
  const auto [place, is_new] = lane_places_.try_emplace(
      {std::string(process.substr(0, kMaxLaneNameLength)), std::string(thread.substr(0, kMaxLaneNameLength))},
      lanes.size());
  if (is_new) lanes.push_back({place->first.first, place->first.second});
  if (std::ssize(lanes) > kMaxLanes) fail_in(file, "has more than {} threads and streams", kMaxLanes);
  return place->second;
}

void Recording::state_link(const Link& link, double megabytes, double milliseconds) {
  if (link.source == link.destination || milliseconds <= 0 || std::ssize(stated_links) >= kMaxLanes) return;
  stated_links[link].bytes += 1e6 * megabytes;
  stated_links[link].time += 1e6 * milliseconds;
}

void Recording::warn(const Path& file, std::string_view message) {
  warnings.push_back(fmt::format("{}: {}", file.string(), message));
}

Recording read_recording(const Source& source, bool keeps_stacks, const Stream::OnRead& on_read) {
  Recording recording;
  recording.warnings = source.warnings;
  recording.keeps_stacks = keeps_stacks;
  if (!source.database.empty()) {
    read_ascend_database(source.database, recording);
    on_read(source.bytes());
  } else {
    read_traces(source, recording, on_read);
    read_ascend_tables(source, recording, on_read);
  }
  if (!recording.rank && is_folder(source.place)) recording.rank = rank_from_info_file(source.place);
  leave_out_strays(recording);
  if (recording.impossible_events != 0) {
    recording.warn(source.place, fmt::format("{} events have an invalid time, size or device, and are left out",
                                             recording.impossible_events));
  }
  if (recording.names.is_full()) {
    recording.warn(source.place,
                   fmt::format("has over {} MiB of different names; the later ones are shown as \"(others)\"",
                               Names::kMaxBytes / kMiB));
  }
  if (recording.first > recording.last) fail_in(source.place, "holds no event with a timestamp");
  return recording;
}

}  // namespace sinew::profile
