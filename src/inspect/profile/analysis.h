// What one device's events add up to. Times are in nanoseconds.
#pragma once

#include <array>

#include "base/reporter.h"
#include "inspect/profile/fusions.h"
#include "inspect/profile/operators.h"
#include "inspect/profile/recording.h"
#include "inspect/profile/timeline.h"

namespace sinew::profile {

/// Lengths of unions of intervals, as Ascend's tools define them.
struct Times {
  double computing = 0;
  double communication = 0;
  double overlapped = 0;
  double free = 0;
  double receiving = 0;  ///< A pipeline's bubble.

  double exposed() const { return communication - overlapped; }
  double span() const { return computing + exposed() + free; }
};

struct StepTimes {
  std::optional<Nanoseconds> host_start;
  std::optional<Nanoseconds> device_start;
  double on_host = 0;
  bool has_work = false;
  Times times;
};

/// What goes on at a moment. The first that holds takes it.
enum Part : std::uint8_t {
  kComputing,
  kCommunicating,
  kCopying,
  kFilling,
  kInRuntime,
  kLoadingData,
  kInOperators,
  kElsewhere,
  kParts
};

struct Tally {
  Index count = 0;
  double time = 0;

  void add(double more) {
    ++count;
    time += more;
  }
  void operator+=(const Tally& other) {
    count += other.count;
    time += other.time;
  }
};

/// The kernels of one type on the same shapes.
struct KernelGroup {
  std::string type;   ///< As the profile states it.
  std::string label;  ///< The same, or else taken from the name.
  std::string shapes;
  char family = family::kOther;
  Core core = Core::unknown;
  std::optional<Product> product;

  Tally tally;
  double shortest = kLongest;
  double longest = 0;
  double flops = 0;
  /// Times, by Ascend's counters.
  double multiplying = 0;
  double loading = 0;
};

/// One of PyTorch's, a call of the runtime, or one of Sinew's modules.
struct HostOperator {
  Tally tally;
  double self_time = 0;
  /// These two go to the outermost operator, which is the same on every device.
  double device_time = 0;
  double allocated = 0;
};

struct Collective {
  Tally tally;
  double bytes = 0;
};

struct MemoryUse {
  struct Point {
    Nanoseconds time;  ///< From the recording's start.
    double allocated;
    double reserved;
  };

  double allocated = 0;  ///< Both at their peaks.
  double reserved = 0;
  std::vector<Point> curve;
};

struct Analysis {
  static constexpr Index kMaxGroups = 100'000;
  static constexpr Index kMaxSteps = 1'000'000;
  /// Below that, a collective's time is mostly latency.
  static constexpr double kSmallPacket = 1 << 20;

  std::string name;
  std::string role;  ///< Those with the same role and steps work together.
  std::optional<Index> rank;
  Platform platform = Platform::pytorch;
  bool is_of_engine = false;  ///< Also where PyTorch recorded it.
  Index events = 0;
  std::vector<std::string> warnings;

  Times total;
  std::map<std::int32_t, StepTimes> steps;
  bool has_host_steps = false;
  /// Within the host's steps, if there are any.
  std::array<double, kParts> parts{};
  std::map<std::string, double> phases;  ///< Of the kernels' time, or with no kernels of the operators'.

  std::vector<KernelGroup> kernels;
  std::map<std::string, HostOperator> host;
  std::map<std::string, Collective> collectives;
  std::map<Link, Traffic> links;
  MemoryUse memory;

  std::array<Fusible, kFusions> fusible{};
  Tally synchronising;  ///< Its time is the device's idling right after.
  Tally compiling;
  double idle_while_compiling = 0;
  Tally allocating;
  Tally small_collectives;
  std::map<std::string, Tally> reshaping;
  std::map<std::string, Tally> fallbacks;

  Timeline timeline;

  double wall_time() const;
  std::int32_t first_step() const;
  /// At least 1.
  Index step_count() const;
};

/// One for each device of the recording. A timeline may keep `detail` events, and with 0 there is none.
std::vector<Analysis> analyse(Recording& recording, Index detail);

/// Of all the profiles in a file or a tree, in the order of their ranks. Several lists are read side by side.
std::vector<std::vector<Analysis>> analyse_profiles(const std::vector<Path>& roots, bool with_timelines,
                                                    const Reporter& reporter);

}  // namespace sinew::profile
