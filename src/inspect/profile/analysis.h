// The totals of one device's events. Times are in nanoseconds.
#pragma once

#include <array>

#include "base/reporter.h"
#include "inspect/profile/fusions.h"
#include "inspect/profile/operators.h"
#include "inspect/profile/recording.h"
#include "inspect/profile/timeline.h"

namespace sinew::profile {

/// Each time is the length of a union of intervals, as Ascend's tools define it.
struct DeviceTimes {
  double computing = 0;
  double communication = 0;
  double overlapped = 0;
  double free = 0;
  double receiving = 0;  ///< Time spent receiving is the bubble of pipeline parallelism.

  double exposed() const { return communication - overlapped; }
  double span() const { return computing + exposed() + free; }
};

struct StepTimes {
  std::optional<Nanoseconds> host_start;
  std::optional<Nanoseconds> device_start;
  double on_host = 0;
  bool has_work = false;
  DeviceTimes times;
};

/// The activities that a step's time is divided among. Each moment belongs to the first one that is active.
enum StepPart : std::uint8_t {
  kComputing,
  kCommunicating,
  kCopying,
  kFilling,
  kInRuntime,
  kLoadingData,
  kInOperators,
  kElsewhere,
  kStepParts
};

struct Tally {
  Index count = 0;
  double time = 0;
  Interval longest;

  void add(const Interval& one) { *this += {1, static_cast<double>(one.duration), one}; }
  void operator+=(const Tally& other) {
    count += other.count;
    time += other.time;
    longest.keep_longer(other.longest);
  }
};

/// The kernels of one type on the same shapes.
struct KernelGroup {
  std::string type;   ///< This is the type that the profile states.
  std::string label;  ///< The label is the type, or is derived from the kernel's name if there is no type.
  std::string shapes;
  char family = family::kOther;
  Core core = Core::unknown;
  std::optional<MatmulShape> matmul;

  Tally tally;
  double shortest = kLongest;
  double flops = 0;
  /// Ascend's hardware counters give the time spent multiplying and the time spent loading.
  double multiplying = 0;
  double loading = 0;
  double busiest = 0;  ///< The busiest of a core's pipelines works for this long.
  Index blocks = 0;
};

/// The totals of a PyTorch operator, a runtime call, or one of Sinew's modules.
struct HostOperator {
  Tally tally;
  double self_time = 0;
  /// Device time and allocated bytes are charged to the outermost operator, which is the same on every device.
  double device_time = 0;
  double allocated = 0;
};

struct Collective {
  Tally tally;
  double bytes = 0;
  /// Ascend's level 1 records the tasks that tell how the time divides. `split_time` is that of the collectives with
  /// tasks.
  double split_time = 0;
  double transit = 0;
  double waiting = 0;
};

/// What the tasks of Ascend's collectives show.
struct Transfers {
  /// Each collective is charged to the rank that it waited for longest, on any plane.
  std::map<Index, Tally> late_peers;
  Index groups = 0;
  /// Large transfers are summed by whether a kernel ran at the time, and by whether their size is aligned.
  Traffic alone;
  Traffic during_kernels;
  Interval longest_during_kernels;
  Traffic aligned;
  Traffic unaligned;
  Tally unaligned_transfers;
  Tally retransmissions;
};

/// What the host did while the device had no work, between its first kernel and its last.
struct Idling {
  std::map<std::string, double> by_operator;
  double collecting_garbage = 0;
  Interval longest;
};

struct MemoryUse {
  struct Point {
    Nanoseconds time;  ///< The time is relative to the start of the recording.
    double allocated;
    double reserved;
  };

  double allocated = 0;  ///< `allocated` and `reserved` are peak values.
  double reserved = 0;
  std::vector<Point> curve;
};

struct Analysis {
  static constexpr Index kMaxGroups = 100'000;
  static constexpr Index kMaxSteps = 1'000'000;
  /// A collective with fewer bytes than this spends most of its time on latency.
  static constexpr double kSmallPacket = 1 << 20;

  std::string name;
  std::string role;  ///< Ranks with the same role and steps work together.
  std::optional<Index> rank;
  Index job_ranks = 0;    ///< The job has at least this many ranks.
  Nanoseconds start = 0;  ///< The timeline begins at this time.
  std::optional<EngineRun> engine;
  Platform platform = Platform::pytorch;
  bool is_of_engine = false;  ///< This is true if Sinew ran the workload, even if PyTorch's profiler recorded it.
  Index events = 0;
  std::vector<std::string> warnings;

  DeviceTimes total;
  std::map<std::int32_t, StepTimes> steps;
  bool has_host_steps = false;
  /// If the host marks its steps, only the time inside them is counted.
  std::array<double, kStepParts> parts{};
  /// Each phase has its kernels' time, or its operators' time if there are no kernels.
  std::map<std::string, double> phases;

  std::vector<KernelGroup> kernels;
  std::map<std::string, HostOperator> host;
  std::map<std::string, Collective> collectives;
  std::map<Link, Traffic> links;
  Transfers transfers;
  Idling idling;
  MemoryUse memory;

  std::array<Fusible, kFusions> fusible{};
  Tally synchronising;  ///< The time is how long the device idles right after synchronisations.
  Tally compiling;
  double idle_while_compiling = 0;
  Tally allocating;
  Interval longest_loading;
  Tally small_collectives;
  Tally collecting_garbage;
  Tally any_shape_kernels;
  Tally slowed_kernels;  ///< The time is what a clock below its highest rate cost.
  double highest_clock = 0;
  std::map<std::string, Tally> reshaping;
  std::map<std::string, Tally> fallbacks;

  Timeline timeline;

  double wall_time() const;
  std::int32_t first_step() const;
  /// Returns the number of steps that have work, and at least 1.
  Index step_count() const;
};

/// Returns one analysis for each device. The timelines keep up to `detail` events, and 0 turns them off.
std::vector<Analysis> analyse(Recording& recording, Index detail);

/// Analyses all profiles in each root, which is a file or a folder tree. Returns one list for each root, sorted by
/// rank.
std::vector<std::vector<Analysis>> analyse_profiles(const std::vector<Path>& roots, bool with_timelines,
                                                    const Reporter& reporter);

}  // namespace sinew::profile
