// The files that make up a profile, and their readers.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "inspect/profile/period.h"
#include "inspect/profile/spool.h"
#include "inspect/streams/stream.h"

namespace sinew::profile {

/// The files of one process's profile.
struct Source {
  Path place;        ///< This is the profile's folder, or its only file.
  std::string name;  ///< The name is relative to the root of the search.
  std::vector<Path> traces;
  std::vector<Path> kernels;  ///< kernel_details.csv or op_summary*.csv.
  Path database;
  std::vector<std::string> warnings;  ///< These name the files that the search skipped.

  Index bytes() const;
};

constexpr int kMaxFolderDepth = 12;
constexpr Index kMaxFolderEntries = 1'000'000;

/// Finds the profiles in a file, a profile folder or a tree of them. If there are none, the error says what was found
/// instead.
std::vector<Source> find_sources(const Path& root);

enum class Platform : std::uint8_t { pytorch, ascend, sinew };

/// The lanes of `memory` and `allocation` events have one of these as their process.
constexpr std::string_view kHostMemory = "Host memory";
constexpr std::string_view kDeviceMemory = "Device memory";

/// A thread or a stream.
struct Lane {
  std::string process;
  std::string thread;
  /// This is the device that the lane belongs to. It is empty for a host thread, which serves all devices.
  std::string device;
  Kind kind = Kind::ignored;       ///< The lane's `by_lane` events get this kind.
  bool has_kernels_twice = false;  ///< A CSV table lists the same kernels in more detail.

  /// Ascend runs the collectives of each group of ranks in turn, and spreads their tasks over numbered planes.
  std::string group;
  std::optional<Index> plane;

  bool has_kernels() const { return !device.empty() && process != kDeviceMemory && kind != Kind::signal; }
};

struct Link {
  std::string type;
  Index source = 0;
  Index destination = 0;
  auto operator<=>(const Link&) const = default;
};

struct Traffic {
  double bytes = 0;
  double time = 0;
};

/// Sinew's own traces say how the policy ran.
struct EngineRun {
  std::string precision;
  std::string faster_precision;  ///< It is empty if the CPU has no faster one.
  double speedup = 1;            ///< The faster precision's matmuls have this many times the peak speed.
  double steps = 0;
  double cameras = 0;
  double threads = 0;
  double cores = 0;
  std::map<std::string, double> rooflines;  ///< The hardware needs at least this long for each stage of a call.
};

struct Recording {
  static constexpr Index kMaxLanes = 100'000;

  bool keeps_stacks = false;  ///< Only the timeline shows call stacks, and they are most of a trace's text.
  Platform platform = Platform::pytorch;
  std::optional<Index> rank;
  Index job_ranks = 0;  ///< The job has at least this many ranks.
  std::optional<EngineRun> engine;
  double highest_clock = 0;
  Period period;
  Names names;
  std::vector<Lane> lanes = {{}};
  Spool events;
  Index events_in_files = 0;
  Nanoseconds first = kLatest;
  Nanoseconds last = -kLatest;
  bool has_host_steps = false;
  /// If there are events for device memory, those for host memory are ignored.
  bool has_device_memory = false;
  /// Old traces record only the changes in memory, not the totals.
  bool has_memory_totals = false;

  /// These come from Ascend's own summaries. The links fill in for types that the events lack, and the compute time is
  /// only used as a check.
  std::map<Link, Traffic> stated_links;
  std::optional<double> stated_computing;
  std::vector<std::string> warnings;

  /// Adds an event. One with an invalid time is only counted.
  void add(const Event& event);
  Index impossible_events = 0;
  std::uint32_t lane_of(const Path& file, std::string_view process, std::string_view thread);
  /// Adds a host event, which becomes a step if it is named ProfilerStep#N.
  void add_host(Event event, std::string_view name);
  void state_link(const Link& link, double megabytes, double milliseconds);
  void warn(const Path& file, std::string_view message);

 private:
  std::map<std::pair<std::string, std::string>, std::uint32_t> lane_places_;
};

Recording read_recording(const Source& source, bool keeps_stacks, const Stream::OnRead& on_read);

/// Reads Chrome traces, as written by Sinew, Kineto and Ascend's tools.
void read_traces(const Source& source, Recording& recording, const Stream::OnRead& on_read);
/// Reads Ascend's kernel tables, and the memory, step and communication files beside them.
void read_ascend_tables(const Source& source, Recording& recording, const Stream::OnRead& on_read);
void read_ascend_database(const Path& file, Recording& recording);

}  // namespace sinew::profile
