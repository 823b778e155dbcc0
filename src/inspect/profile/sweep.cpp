// Analyses a device's events in one pass, in time order.
#include <numeric>

#include "inspect/profile/collectives.h"
#include "inspect/profile/host.h"
#include "inspect/profile/occupancy.h"
#include "inspect/units.h"

namespace sinew::profile {
namespace {

/// A synchronisation is blamed for at most this much of the idle time that follows it.
constexpr Nanoseconds kMaxIdleAfterSync = 500'000;
constexpr Index kCurvePoints = 1000;
constexpr std::size_t kMaxDevices = 1024;

class Sweep {
 public:
  Sweep(Recording& recording, Index detail) : r_(recording), names_(recording.names), host_(recording.names) {
    if (detail != 0) timeline_.emplace(recording, detail);
    expects_kernels_ = r_.platform != Platform::sinew && std::ranges::any_of(r_.lanes, &Lane::has_kernels);
  }

  void add(Event event) {
    const Lane& lane = r_.lanes[event.lane];
    if (event.kind == Kind::by_lane) {
      if (lane.has_kernels_twice) return;
      event.kind = lane.kind;
    }
    if (event.kind == Kind::ignored) return;
    if (event.kind == Kind::clock) {
      clock_ = event.amount;
      return;
    }
    if (!r_.period.holds(event)) return;
    wall_.advance(event.start);
    idle_.advance(event.start);
    Name shown = event.name;
    if (event.kind >= Kind::compute && event.kind <= Kind::fill) event.link = link_of(event);
    if (event.kind <= Kind::runtime) add_host(event);
    if (event.kind >= Kind::compute && event.kind <= Kind::fill) shown = add_device(event);
    if (event.kind == Kind::transfer) shown = add_transfer(event);
    if (event.kind == Kind::transfer || event.kind == Kind::signal) {
      splitter_.add_task(event, lane, device_.is_computing_at(event.start));
    }
    if (event.kind == Kind::launch) launches_.remember(event.link, host_.context_at(event));
    if (event.kind == Kind::arrival) arrivals_[event.start + 1] = event.link;
    if (event.kind == Kind::memory || event.kind == Kind::allocation) add_memory(event, lane);
    if (timeline_ && event.kind <= Kind::launch) timeline_->add(event, shown);
    end_ = std::max(end_, event.end());
  }

  Analysis finish() {
    wall_.advance(end_);
    const bool has_device = device_.has_begun();
    if (has_device) device_.advance(device_.end(), a_.total, a_.steps[step_].times);
    if (!has_device && !a_.has_host_steps) wall_.extend_step(end_, /*is_of_open_step=*/true);
    a_.parts = wall_.parts();
    a_.idle_while_compiling = wall_.idle_while_compiling();
    for (auto& [lane, finder] : has_device ? device_runs_ : host_runs_) {
      finder.finish(has_device ? a_.fusible : host_fusible_);
    }
    if (!has_device) a_.fusible = host_fusible_;
    const std::map<Name, double>& phases =
        has_device ? device_phases_ : (host_phases_.empty() ? marked_phases_ : host_phases_);
    const char* rest =
        phases.contains(names_.of("backward")) && !phases.contains(names_.of("forward")) ? "forward" : "other";
    for (const auto& [phase, time] : phases) a_.phases[phase == 0 ? rest : names_[phase]] += time;
    a_.host = host_.finish();
    a_.idling = idle_.finish(names_);
    splitter_.finish();
    if (timeline_) a_.timeline = timeline_->finish();
    return std::move(a_);
  }

 private:
  StepTimes& step(std::int32_t number) {
    if (std::ssize(a_.steps) > Analysis::kMaxSteps) fail("has more than {} steps", Analysis::kMaxSteps);
    return a_.steps[number];
  }

  void count_step(std::int32_t number, Nanoseconds end) {
    step(number).has_work = true;
    wall_.extend_step(end, /*is_of_open_step=*/number == open_step_);
  }

  std::size_t first_input(Name shapes) const {
    const std::string_view text = names_[shapes];
    return std::hash<std::string_view>()(text.substr(0, text.find_first_of("; ")));
  }

  void add_host(const Event& event) {
    const HostContext before = host_.context_at(event);
    const HostContext context = host_.enter(event);
    const NameTraits& traits = host_.traits_of(event.name);
    const auto time = static_cast<double>(event.duration);
    if (event.kind == Kind::step) {
      StepTimes& own = step(event.step);
      own.host_start = own.host_start.value_or(event.start);
      own.on_host += time;
      open_step_ = event.step;
      a_.has_host_steps = true;
      wall_.begin_step(event.end());
      if (r_.platform != Platform::sinew) return;
      // The time that a server waits between steps is not counted.
      device_.pause(a_.total, step(step_).times);
    }
    // PyTorch opens one more step than it runs, so a step counts once it has work.
    if (!expects_kernels_ && event.kind != Kind::runtime && context.step != kNoStep) {
      count_step(context.step, event.start);
    }
    if (event.kind == Kind::step) return;
    if (event.kind == Kind::annotation && traits.phase != 0) {
      marked_phases_[traits.phase] += time;
      a_.is_of_engine |= names_[event.name].starts_with("Phase#");
    }
    if (traits.loads_data) {
      wall_.add(kLoadingData, event.end());
      a_.longest_loading.keep_longer(event.interval());
    }
    if (event.kind != Kind::annotation) wall_.add(event.kind == Kind::runtime ? kInRuntime : kInOperators, event.end());
    if (event.link != 0) launches_.remember(event.link, context);
    if (traits.synchronises && event.kind == Kind::runtime) {
      ++a_.synchronising.count;
      synchronised_at_ = event.end();
    }
    if (traits.collects_garbage) {
      a_.collecting_garbage.add(event.interval());
      idle_.add_collection(event);
    }
    if (traits.compiles && event.start >= compiles_until_) {
      a_.compiling.add(event.interval());
      compiles_until_ = event.end();
      wall_.add_compiling(event.end());
    }
    if (traits.allocates) a_.allocating.add(event.interval());
    if (traits.falls_back && before.inner != 0 && std::exchange(fallen_call_, before.inner_call) != before.inner_call) {
      a_.fallbacks[names_[before.inner]].add(before.inner_interval);
    }
    if (context.outer_call != before.outer_call) {
      host_phases_[context.phase] += time;
      idle_.enter_operator(event);
      if (!context.is_backward) {
        host_runs_[event.lane].add({traits.family, time, event.start, first_input(event.shapes)}, host_fusible_);
      }
    }
  }

  /// Ascend's traces tie a kernel to its launch by an arrow that ends at its start.
  std::uint64_t link_of(const Event& event) {
    arrivals_.erase(arrivals_.begin(), arrivals_.lower_bound(event.start));
    return event.link == 0 && arrivals_.contains(event.start) ? arrivals_[event.start] : event.link;
  }

  /// Returns the name to show for the event in the timeline.
  Name add_device(const Event& event) {
    const HostContext context = launches_.recall(event.link).value_or(host_.context_at(event));
    const std::int32_t own_step = event.step != kNoStep ? event.step : context.step;
    if (!r_.has_host_steps && !device_.has_begun()) wall_.begin_step(event.end());
    if (own_step != kNoStep || !r_.has_host_steps) count_step(own_step, event.end());
    wall_.add(static_cast<StepPart>(static_cast<int>(event.kind) - static_cast<int>(Kind::compute)), event.end());

    const Nanoseconds idle = device_.advance(event.start, a_.total, step(step_).times);
    if (synchronised_at_ > previous_start_ && synchronised_at_ <= event.start) {
      a_.synchronising.time += static_cast<double>(std::min(idle, kMaxIdleAfterSync));
      a_.synchronising.longest.keep_longer({event.start - idle, idle});
    }
    previous_start_ = event.start;
    device_.add(event);
    idle_.add_work(event);
    if (own_step != kNoStep) step_ = own_step;
    StepTimes& current = step(step_);
    current.device_start = current.device_start.value_or(event.start);

    const auto time = static_cast<double>(event.duration);
    if (context.outer != 0) host_.totals_of(context.outer).device_time += time;
    if (event.kind == Kind::communication) add_collective(event, current);
    // On a GPU a collective is a kernel like any other.
    if (event.kind == Kind::compute || (event.kind == Kind::communication && event.type != 0)) {
      return add_kernel(event, context);
    }
    return event.name;
  }

  void add_collective(const Event& event, StepTimes& current) {
    const auto time = static_cast<double>(event.duration);
    const std::string& name = names_[event.name];
    Collective& collective = a_.collectives[name];
    collective.tally.add(event.interval());
    splitter_.begin(event, r_.lanes[event.lane], name, collective);
    collective.bytes += event.amount;
    if (event.amount > 0 && event.amount < Analysis::kSmallPacket) a_.small_collectives.add(event.interval());
    if (name.starts_with("hcom_receive")) {
      current.times.receiving += time;
      a_.total.receiving += time;
    }
  }

  Name label_of(const Event& event) {
    if (event.type != 0 && names_[event.type] != "N/A") return event.type;
    const auto [label, is_new] = labels_.try_emplace(event.name);
    if (is_new) label->second = names_.of(ascend_type_of(names_[event.name]));
    return label->second;
  }

  KernelGroup& group_of(const Event& event, Name label, Name shapes, bool may_be_matmul) {
    const Name type = event.type != 0 ? event.type : label;
    auto key = std::tuple(label, shapes, type, event.core);
    if (std::ssize(groups_) >= Analysis::kMaxGroups && !groups_.contains(key)) {
      std::get<1>(key) = shapes = Names::kOthers;
    }
    if (std::ssize(groups_) >= 2 * Analysis::kMaxGroups && !groups_.contains(key)) {
      key = {shapes, shapes, shapes, event.core};
    }
    const auto [place, is_new] = groups_.try_emplace(key, a_.kernels.size());
    if (is_new) {
      const char letter = host_.traits_of(std::get<0>(key)).family;
      a_.kernels.push_back(
          {names_[std::get<2>(key)], names_[std::get<0>(key)], names_[shapes], letter, event.core,
           may_be_matmul && letter == family::kMatmul ? matmul_shape_of(names_[shapes]) : std::nullopt});
    }
    return a_.kernels[place->second];
  }

  void add_counters(const Event& event, KernelGroup& group) {
    const auto time = static_cast<double>(event.duration);
    group.multiplying += time * event.multiplying / 100;
    group.loading += time * event.loading / 100;
    group.busiest += time * event.busiest / 100;
    group.blocks = std::max<Index>(group.blocks, event.blocks);
    if (event.is_compiled_for_any_shape) a_.any_shape_kernels.add(event.interval());
    if (clock_ > 0 && clock_ < r_.highest_clock) {
      a_.slowed_kernels += {1, time * (1 - clock_ / r_.highest_clock), event.interval()};
    }
  }

  Name add_kernel(const Event& event, const HostContext& context) {
    const auto time = static_cast<double>(event.duration);
    const Name label = label_of(event);
    // GPU kernels have no shapes or type of their own, so they take those of the operator that launched them.
    const bool uses_host_operator = r_.platform == Platform::pytorch && context.outer != 0;
    // Convolutions launch kernels named gemm too.
    const bool may_be_matmul = !uses_host_operator || host_.traits_of(context.inner).family == family::kMatmul;
    KernelGroup& group =
        group_of(event, label, uses_host_operator ? context.inner_shapes : event.shapes, may_be_matmul);
    group.tally.add(event.interval());
    group.shortest = std::min(group.shortest, time);
    if (event.kind != Kind::compute) return label;
    add_counters(event, group);
    if (event.amount > 0) {
      group.flops += event.amount;
    } else if (group.matmul &&
               (!uses_host_operator || std::exchange(counted_call_, context.inner_call) != context.inner_call)) {
      group.flops += group.matmul->flops();
    }
    const char inner = uses_host_operator ? host_.traits_of(context.inner).family : group.family;
    if (inner == family::kCast || inner == family::kTranspose) {
      a_.reshaping[names_[uses_host_operator ? context.outer : label]].add(event.interval());
    }
    if (event.core == Core::ai_cpu) a_.fallbacks[names_[label]].add(event.interval());
    if (r_.platform == Platform::sinew && event.name != event.type) {
      HostOperator& module = host_.totals_of(without_layer_number(event.name));
      ++module.tally.count;
      module.device_time += time;
    }
    device_phases_[context.phase] += time;
    if (context.is_backward) return label;
    device_runs_[event.lane].add(
        uses_host_operator ? FusionFinder::Operation{host_.traits_of(context.outer).family, time, event.start,
                                                     first_input(context.outer_shapes), context.outer_call}
                           : FusionFinder::Operation{group.family, time, event.start, first_input(event.shapes)},
        a_.fusible);
    return label;
  }

  Name without_layer_number(Name module) {
    const auto [folded, is_new] = labels_.try_emplace(module);
    if (is_new) folded->second = names_.of(fold_numbers(names_[module]));
    return folded->second;
  }

  Name add_transfer(const Event& event) {
    const std::string_view ends = names_[event.name];
    const std::size_t space = ends.find(' ');
    const auto [source, destination] =
        std::pair(whole_number(ends.substr(0, space)), whole_number(ends.substr(space + 1)));
    if (source && destination && source != destination) {
      Traffic& traffic = a_.links[{names_[event.type], *source, *destination}];
      traffic.bytes += event.amount;
      traffic.time += static_cast<double>(event.duration);
    }
    return event.type;
  }

  void add_memory(const Event& event, const Lane& lane) {
    if ((lane.process == kDeviceMemory) != r_.has_device_memory) return;
    if (event.kind == Kind::allocation && event.amount > 0) {
      const Name outer = host_.context_at(event, /*may_be_any_thread=*/true).outer;
      if (outer != 0 || event.name != 0) host_.totals_of(outer != 0 ? outer : event.name).allocated += event.amount;
    }
    if (event.kind == Kind::allocation && r_.has_memory_totals) return;
    allocated_ = event.kind == Kind::memory ? event.amount : allocated_ + event.amount;
    MemoryUse& memory = a_.memory;
    const MemoryUse::Point point{event.start - r_.first, allocated_, static_cast<double>(event.link)};
    memory.allocated = std::max(memory.allocated, point.allocated);
    memory.reserved = std::max(memory.reserved, point.reserved);
    // Each stretch keeps its peak and its last value.
    const Nanoseconds stretch = (r_.last - r_.first) / kCurvePoints + 1;
    if (memory.curve.empty() || memory.curve.back().time / stretch != point.time / stretch) {
      memory.curve.resize(memory.curve.size() + 2, point);
    }
    MemoryUse::Point& peak = memory.curve[memory.curve.size() - 2];
    peak = {peak.time, std::max(peak.allocated, point.allocated), std::max(peak.reserved, point.reserved)};
    memory.curve.back() = point;
  }

  Recording& r_;
  Names& names_;
  Analysis a_;
  HostTracker host_;
  Launches<HostContext> launches_;
  CollectiveSplitter splitter_{a_.transfers};
  IdleCauses idle_;
  DeviceOccupancy device_;
  WallOccupancy wall_;
  std::optional<TimelineWriter> timeline_;
  bool expects_kernels_;
  std::int32_t open_step_ = kNoStep;  ///< This is the step that the host is in.
  std::int32_t step_ = kNoStep;
  Nanoseconds end_ = -kLatest;

  std::map<Nanoseconds, std::uint64_t> arrivals_;
  std::unordered_map<Name, Name> labels_;
  std::map<std::tuple<Name, Name, Name, Core>, std::size_t> groups_;
  std::map<Name, double> device_phases_, host_phases_, marked_phases_;
  std::map<std::uint32_t, FusionFinder> device_runs_, host_runs_;
  std::array<Fusible, kFusions> host_fusible_{};
  std::uint64_t counted_call_ = 0;
  std::uint64_t fallen_call_ = 0;
  Nanoseconds synchronised_at_ = -kLatest;
  Nanoseconds previous_start_ = -kLatest;
  Nanoseconds compiles_until_ = -kLatest;
  double allocated_ = 0;
  double clock_ = 0;
};

/// Ascend's own summary is computed from the same events, so a mismatch means that some were lost.
void check_against_summary(const Recording& recording, Analysis& analysis) {
  const double stated = recording.stated_computing.value_or(analysis.total.computing);
  if (std::abs(stated - analysis.total.computing) <= 0.01 * stated + 1000) return;
  analysis.warnings.push_back(
      fmt::format("the profiler's own summary has {:.1f} µs of computing, but the events have {:.1f} µs; the list of "
                  "kernels seems to be cut short or edited",
                  stated / 1e3, analysis.total.computing / 1e3));
}

/// A time that is off by only seconds could be real, so its event is kept.
void warn_of_doubtful_times(Analysis& a) {
  constexpr double kSecond = 1e9;
  Tally all;
  for (const KernelGroup& group : a.kernels) all += group.tally;
  const auto longest = static_cast<double>(all.longest.duration);
  if (all.count > 10 && longest > kSecond && longest > 10 * (all.time - longest)) {
    a.warnings.push_back(
        fmt::format("one kernel takes {}, over ten times as long as all others together; if the profiler "
                    "mistimed it, the totals are wrong",
                    as_time(longest)));
  }
  double in_steps = 0;
  for (const auto& [number, step] : a.steps) in_steps += step.on_host;
  const auto pause = static_cast<double>(a.idling.longest.duration);
  if (a.has_host_steps && a.platform != Platform::sinew && pause > kSecond && pause > 10 * in_steps) {
    a.warnings.push_back(
        fmt::format("the device pauses once for {}, over ten times as long as all steps together; if "
                    "the profiler mistimed a kernel, the idle time is wrong",
                    as_time(pause)));
  }
}

}  // namespace

double Analysis::wall_time() const { return std::reduce(parts.begin(), parts.end()); }

std::int32_t Analysis::first_step() const {
  const auto first = steps.upper_bound(kNoStep);
  return first == steps.end() ? kNoStep : first->first;
}

Index Analysis::step_count() const {
  return std::max<Index>(1, std::ranges::count_if(steps, [](const auto& entry) {
                           return entry.first != kNoStep && entry.second.has_work;
                         }));
}

std::vector<Analysis> analyse(Recording& recording, Index detail) {
  std::set<std::string> devices;
  for (const Lane& lane : recording.lanes) {
    if (lane.has_kernels()) devices.insert(lane.device);
  }
  if (devices.empty()) devices.emplace();
  if (devices.size() > kMaxDevices) fail("has more than {} devices", kMaxDevices);
  std::vector<Analysis> analyses;
  for (const std::string& device : devices) {
    Sweep sweep(recording, ceil_div(detail, std::ssize(devices)));
    recording.events.replay([&](const Event& event) {
      const std::string& own = recording.lanes[event.lane].device;
      if (devices.size() == 1 || own.empty() || own == device) sweep.add(event);
    });
    Analysis& analysis = analyses.emplace_back(sweep.finish());
    analysis.platform = recording.platform;
    analysis.events = recording.events_in_files;
    analysis.rank = recording.rank;
    analysis.job_ranks = recording.job_ranks;
    analysis.start = recording.first;
    analysis.highest_clock = recording.highest_clock;
    if (analysis.phases.contains("vision")) analysis.engine = recording.engine;
    if (recording.platform == Platform::sinew) {
      // Sinew names its processes like "training, rank 3".
      analysis.role = device.substr(0, device.find(','));
      analysis.rank = whole_number(std::string_view(device).substr(device.rfind(' ') + 1));
    }
    if (devices.size() > 1) analysis.name = recording.platform == Platform::sinew ? device : "device " + device;
    warn_of_doubtful_times(analysis);
    if (devices.size() == 1) check_against_summary(recording, analysis);
    if (analyses.size() > 1) continue;
    std::set<std::string> measured;
    for (const auto& [link, traffic] : analysis.links) measured.insert(link.type);
    for (const auto& [link, traffic] : recording.stated_links) {
      if (!measured.contains(link.type)) analysis.links[link] = traffic;
    }
  }
  return analyses;
}

}  // namespace sinew::profile
