#include <array>

#include "base/text.h"
#include "inspect/profile/operators.h"
#include "inspect/profile/recording.h"
#include "inspect/streams/json_stream.h"

namespace sinew::profile {
namespace {

using Key = JsonStream::Key;

/// This is the newest trace version that Sinew's recorder writes.
constexpr Index kSinewTraceVersion = 1;

constexpr auto kCategories = std::to_array<std::pair<std::string_view, Kind>>({
    {"cpu_op", Kind::host_operator},
    {"Operator", Kind::host_operator},
    {"user_annotation", Kind::annotation},
    {"python_function", Kind::background},
    {"stack", Kind::background},
    {"enqueue", Kind::background},
    {"dequeue", Kind::background},
    {"GC", Kind::annotation},
    {"cuda_runtime", Kind::runtime},
    {"cuda_driver", Kind::runtime},
    {"Runtime", Kind::runtime},
    {"kernel", Kind::compute},
    {"Kernel", Kind::compute},
    {"gpu_memcpy", Kind::copy},
    {"Memcpy", Kind::copy},
    {"gpu_memset", Kind::fill},
    {"Memset", Kind::fill},
    {"gpu_user_annotation", Kind::ignored},
    {"cuda_sync", Kind::ignored},
    {"Trace", Kind::ignored},
    {"overhead", Kind::ignored},
});

enum TraceField : std::uint8_t {
  kPhase,
  kName,
  kCategory,
  kProcess,
  kThread,
  kStart,
  kDuration,
  kId,
  // The remaining fields are under "args".
  kLabel,
  kCorrelation,
  kInputs,
  kOutputs,
  kFlops,
  kModule,
  kTaskType,
  kCount,
  kDtype,
  kLinkType,
  kSize,
  kSource,
  kDestination,
  kChange,
  kAllocated,
  kReserved,
  kDeviceType,
  kDeviceId,
  kStack,
  kMegahertz,
  kEngine,
  kFields,
};

constexpr auto kEventKeys = std::to_array<std::pair<std::string_view, TraceField>>({
    {"ph", kPhase},
    {"name", kName},
    {"cat", kCategory},
    {"pid", kProcess},
    {"tid", kThread},
    {"ts", kStart},
    {"dur", kDuration},
    {"id", kId},
});

constexpr auto kArgumentKeys = std::to_array<std::pair<std::string_view, TraceField>>({
    {"name", kLabel},
    {"correlation", kCorrelation},
    {"Input Dims", kInputs},
    {"Input dims", kInputs},
    {"Output Dims", kOutputs},
    {"flops", kFlops},
    {"module", kModule},
    {"Task Type", kTaskType},
    {"count", kCount},
    {"In msg nelems", kCount},
    {"data_type", kDtype},
    {"dtype", kDtype},
    {"link type", kLinkType},
    {"size(Byte)", kSize},
    {"src rank", kSource},
    {"dst rank", kDestination},
    {"Bytes", kChange},
    {"Total Allocated", kAllocated},
    {"Total Reserved", kReserved},
    {"Device Type", kDeviceType},
    {"Device Id", kDeviceId},
    {"Call stack", kStack},
    {"MHz", kMegahertz},
    {"sinew_engine", kEngine},
});

/// A hash table that is built at compile time.
template <class Value>
class StaticLookup {
 public:
  template <std::size_t kEntries>
  constexpr StaticLookup(const std::array<std::pair<std::string_view, Value>, kEntries>& entries, Value otherwise) {
    slots_.fill({"", otherwise});
    for (const auto& entry : entries) slots_[slot_of(entry.first)] = entry;
  }

  Value operator()(std::string_view key) const { return slots_[slot_of(key)].second; }

 private:
  constexpr std::size_t slot_of(std::string_view key) const {
    std::uint8_t slot = key.empty() ? 0 : key.size() * 37 + key[0] * 5UL + key.back();
    const auto is_key = [&](std::string_view name) {
      return name.size() == key.size() && std::mismatch(key.begin(), key.end(), name.begin()).first == key.end();
    };
    while (!slots_[slot].first.empty() && !is_key(slots_[slot].first)) ++slot;
    return slot;
  }

  std::array<std::pair<std::string_view, Value>, 256> slots_{};
};

constexpr StaticLookup kKindOf(kCategories, Kind::by_lane);
constexpr StaticLookup kEventField(kEventKeys, kFields);
constexpr StaticLookup kArgumentField(kArgumentKeys, kFields);

/// Ascend names its other tasks by their types, which are in capitals or have a space.
bool is_ascend_kernel(std::string_view name, std::string_view task_type) {
  if (serves_collective(name)) return false;
  if (core_of(task_type) != Core::unknown || task_type.starts_with("DSA") || task_type == "DVPP") return true;
  const auto is_lower = [](char c) { return c >= 'a' && c <= 'z'; };
  return is_one_of(task_type, {"", "Other", "N/A"}) && std::ranges::any_of(name, is_lower) && !contains(name, " ");
}

class TraceReader {
 public:
  TraceReader(Recording& recording, bool has_table) : r_(recording), has_table_(has_table) {}

  void read(const Path& file, const Stream::OnRead& on_read) {
    JsonStream json(file, on_read);
    texts_ = {};
    json.watch(texts_);
    json.mend_quotes();
    file_ = file;
    const Index before = r_.events_in_files;
    bool has_events = false;
    try {
      if (json.peek() == '[') {
        has_events = true;
        read_events(json);
      } else {
        json.members([&](Key key) {
          has_events |= key == "traceEvents";
          key == "traceEvents" ? read_events(json) : read_header(json, key);
        });
      }
      json.expect_end();
    } catch (const JsonStream::Ended&) {
      r_.warn(file,
              fmt::format("ends early, probably because its export was interrupted; its {} complete events are read",
                          r_.events_in_files - before));
    }
    report_damage(json, r_.events_in_files - before);
    if (!has_events) fail_in(file, "is not a Chrome trace: it has no \"traceEvents\"");
    if (unpaired_ != 0) {
      r_.warn(file, fmt::format("{} events with a separate start and end are left out", std::exchange(unpaired_, 0)));
    }
  }

  /// Classifies the lanes. This must wait until all process and thread names have been read.
  void classify_lanes() {
    Index hardware = 0;
    for (const auto& [id, name] : processes_) hardware += name == "Ascend Hardware" ? 1 : 0;
    if (hardware != 0) r_.platform = Platform::ascend;
    std::map<std::pair<std::string, Index>, Lane*> threads_of_collectives;
    for (std::uint32_t place = 1; place < r_.lanes.size(); ++place) {
      Lane& lane = r_.lanes[place];
      const std::string id = lane.process;
      const std::string thread_id = lane.thread;
      if (id == kHostMemory || id == kDeviceMemory) continue;
      if (processes_.contains(id)) lane.process = processes_[id];
      if (threads_.contains(place)) lane.thread = threads_[place];
      if (r_.platform == Platform::sinew) lane.device = lane.process;
      const bool is_hardware = lane.process == "Ascend Hardware";
      if (is_hardware || is_one_of(lane.process, {"HCCL", "Communication"})) {
        constexpr Index kDeviceBits = 31;
        lane.device = std::to_string(hardware > 1 ? whole_number(id).value_or(0) & kDeviceBits : 0);
        lane.has_kernels_twice = is_hardware && has_table_;
        const bool is_whole = !is_hardware && !lane.thread.starts_with("Plane");
        if (!is_hardware) threads_of_collectives[{id, whole_number(thread_id).value_or(0)}] = &lane;
        lane.kind = is_hardware ? Kind::compute : (is_whole ? Kind::communication : Kind::signal);
        if (lane.thread.starts_with("Step Trace") || lane.thread.starts_with("Model")) lane.kind = Kind::signal;
      } else if (lane.process != "Overlap Analysis") {
        lane.kind = lane.process == "CANN" ? Kind::runtime : Kind::annotation;
      }
    }
    // The planes of a group have the thread numbers after that of its collectives.
    std::string group;
    for (const auto& [id, lane] : threads_of_collectives) {
      if (lane->kind == Kind::communication) group = fmt::format("{} {}", id.first, id.second);
      if (lane->thread.starts_with("Plane ")) lane->plane = whole_number(std::string_view(lane->thread).substr(6));
      lane->group = group;
    }
  }

 private:
  std::string_view operator[](TraceField field) const {
    return (present_ >> field & 1) != 0 ? texts_[field].text() : std::string_view();
  }
  std::optional<double> number(TraceField field) const { return real_number((*this)[field]); }

  void read_header(JsonStream& json, Key key) {
    if ((key != "distributedInfo" && key != "sinew") || json.peek() != '{') return json.skip();
    const bool is_own = key == "sinew";
    if (is_own) r_.platform = Platform::sinew;
    json.members([&](Key inner) {
      const std::optional<Index> value = whole_number(json.scalar());
      if (inner == "rank") r_.rank = value;
      if (inner == "world_size") r_.job_ranks = value.value_or(0);
      if (is_own && inner == "version" && value > kSinewTraceVersion) {
        fail_in(file_, "was written by a newer version of Sinew");
      }
    });
  }

  /// Kineto writes shapes as lists of lists, and Ascend writes them as a string.
  static void read_shapes(JsonStream& json, std::string& text, int depth) {
    if (json.peek() != '[') {
      const std::string_view value = json.scalar();
      if (text.size() < Names::kMaxLength) text.append(value).append(depth == 0 ? "" : ",");
      return;
    }
    json.items([&] { read_shapes(json, text, depth + 1); });
    if (text.ends_with(',')) text.pop_back();
    if (depth != 0 && text.size() < Names::kMaxLength) text += ';';
  }

  void read_field(JsonStream& json, TraceField field) {
    if (field == kFields) return json.skip();
    if (field == kEngine) return read_engine(json);
    present_ |= 1U << field;
    if (field != kInputs && field != kOutputs) return json.hold(texts_[field], json.scalar());
    std::string& text = shapes_[field - kInputs];
    texts_[field] = {};
    text.clear();
    read_shapes(json, text, 0);
    json.hold(texts_[field], text);
  }

  void read_engine(JsonStream& json) {
    EngineRun& run = r_.engine.emplace();
    json.members([&](Key key) {
      const std::string_view text = json.scalar();
      const double value = std::clamp(real_number(text).value_or(0), 0.0, 1e12);
      if (key == "precision") run.precision = text.substr(0, 8);
      if (key == "faster_precision") run.faster_precision = text.substr(0, 8);
      for (const auto& [name, member] : {std::pair("speedup", &run.speedup),
                                         {"steps", &run.steps},
                                         {"cameras", &run.cameras},
                                         {"threads", &run.threads},
                                         {"cores", &run.cores}}) {
        if (key == name) *member = value;
      }
      if (is_one_of(key, {"vision", "prefix", "denoising"})) run.rooflines[std::string(key)] = 1e3 * value;
    });
  }

  void read_event(JsonStream& json) {
    present_ = 0;
    json.members([&](Key key) {
      if (key != "args" || json.peek() != '{') return read_field(json, kEventField(key));
      json.members([&](Key inner) { read_field(json, kArgumentField(inner)); });
    });
    ++r_.events_in_files;
    if (!(*this)[kPhase].empty()) take_event((*this)[kPhase][0]);
  }

  void read_events(JsonStream& json) {
    json.items([&] {
      const int depth = json.depth();
      try {
        read_event(json);
      } catch (const JsonStream::Malformed& error) {
        if (damaged_++ == 0) first_damage_ = error.what();
        json.skip_to_next_object(depth, {"ph", "name", "cat", "pid", "ts", "args"});
      }
    });
  }

  void report_damage(const JsonStream& json, Index events) {
    if (damaged_ != 0 && events == 0) fail("{}", first_damage_);
    if (damaged_ != 0) {
      r_.warnings.push_back(fmt::format("{}; {} such events are left out", first_damage_, std::exchange(damaged_, 0)));
    }
    if (json.mended_quotes() != 0) {
      r_.warn(file_, fmt::format("{} texts hold a quotation mark that is not escaped, and are cut short there",
                                 json.mended_quotes()));
    }
  }

  std::uint32_t lane() {
    const auto [process, thread] = std::pair((*this)[kProcess], (*this)[kThread]);
    // Most events are on one of a few lanes.
    std::uint32_t& recent = recent_lanes_[process.size() < 2 || thread.empty()
                                              ? 0
                                              : (process.back() * 7 + process.end()[-2] * 3 + thread.back()) & 63];
    if (recent == 0 || r_.lanes[recent].process != process || r_.lanes[recent].thread != thread) {
      recent = r_.lane_of(file_, process, thread);
    }
    return recent;
  }

  /// An event with no valid time gets an out-of-range one, so that Recording rejects it.
  Event timed(Kind kind, bool has_duration = false) {
    return {.start = parse_microseconds((*this)[kStart]).value_or(kLatest + 1),
            .duration = has_duration ? parse_microseconds((*this)[kDuration]).value_or(-1) : 0,
            .lane = lane(),
            .kind = kind};
  }

  static std::uint64_t link_of(std::string_view id) { return id.empty() ? 0 : std::hash<std::string_view>()(id); }

  void take_event(char phase) {
    const std::string_view name = (*this)[kName];
    if (phase == 'X') return take_span(kKindOf((*this)[kCategory]), name);
    if (phase == 'B' || phase == 'E') ++unpaired_;
    if (phase == 'M' && (name == "process_name" || name == "thread_name")) {
      const std::uint32_t place = lane();
      (name == "process_name" ? processes_[r_.lanes[place].process] : threads_[place]) = (*this)[kLabel].substr(0, 200);
    } else if ((phase == 's' || phase == 'f') && (*this)[kCategory] == "async_npu") {
      Event event = timed(phase == 's' ? Kind::launch : Kind::arrival);
      event.link = link_of((*this)[kId]);
      if (phase == 'f') --event.start;
      r_.add(event);
    } else if (name == "[memory]") {
      take_memory();
    } else if (phase == 'C' && name == "AI Core Freq") {
      Event event = timed(Kind::clock);
      event.amount = number(kMegahertz).value_or(0);
      r_.add(event);
    }
  }

  void take_memory() {
    const bool is_host = number(kDeviceType).value_or(0) == 0;
    r_.has_device_memory |= !is_host;
    Event event = timed(Kind::allocation);
    const std::string device(is_host ? "" : (*this)[kDeviceId]);
    event.lane = r_.lane_of(file_, is_host ? kHostMemory : kDeviceMemory, device);
    r_.lanes[event.lane].device = device;
    event.amount = number(kChange).value_or(0);
    const std::optional<double> allocated = number(kAllocated);
    if (event.amount > 0 || !allocated) r_.add(event);
    if (!allocated) return;
    event.kind = Kind::memory;
    event.amount = *allocated;
    event.link = static_cast<std::uint64_t>(std::clamp(number(kReserved).value_or(0), 0.0, 1e18));
    r_.add(event);
  }

  void take_span(Kind kind, std::string_view name) {
    if (kind == Kind::ignored) return;
    // Before Kineto, PyTorch's profiler wrote no categories.
    if (kind == Kind::by_lane && (*this)[kProcess] == "CUDA functions") kind = Kind::compute;
    if (kind == Kind::by_lane && (*this)[kProcess] == "CPU functions") kind = Kind::host_operator;
    Event event = timed(kind, /*has_duration=*/true);
    if (r_.keeps_stacks) event.stack = r_.names.of((*this)[kStack]);
    event.link = link_of((*this)[kCorrelation]);
    if (!(*this)[kInputs].empty()) event.shapes = r_.names.of(join_shapes((*this)[kInputs], (*this)[kOutputs]));
    if (kind < Kind::compute) return r_.add_host(event, name);
    event.amount = number(kCount).value_or(0) * bytes_of((*this)[kDtype]);
    if (kind == Kind::by_lane) return take_ascend_span(event, name);

    if (is_one_of((*this)[kProcess], {"", "null", "-1"})) {
      ++r_.impossible_events;
      return;
    }
    r_.lanes[event.lane].device = (*this)[kProcess];
    event.type = r_.names.of(name);
    const auto [known, is_new] = are_collectives_.try_emplace(event.type);
    if (is_new) known->second = is_collective_kernel(name);
    if (kind == Kind::compute && known->second) event.kind = Kind::communication;
    if (event.kind == Kind::compute) event.amount = number(kFlops).value_or(0);
    event.name = (*this)[kModule].empty() ? event.type : r_.names.of((*this)[kModule]);
    r_.add(event);
  }

  void take_ascend_span(Event event, std::string_view name) {
    const std::string_view task_type = (*this)[kTaskType];
    if (const std::string_view link = (*this)[kLinkType]; !link.empty()) {
      event.kind = Kind::signal;
      event.peer = peer_of(whole_number((*this)[kDestination]).value_or(-1));
      event.task = task_of(name, number(kSize).value_or(0));
      if (number(kSize) > 0 && times_its_transfers(link)) {
        event.kind = Kind::transfer;
        event.amount = number(kSize).value_or(0);
        event.type = r_.names.of(link);
        event.name = r_.names.of(fmt::format("{} {}", (*this)[kSource], (*this)[kDestination]));
        return r_.add(event);
      }
    } else if (!task_type.empty() && !is_ascend_kernel(name, task_type)) {
      event.kind = Kind::signal;
    }
    // Traces label vector kernels AI_CORE too, so that label does not prove the cube core.
    if (core_of(task_type) != Core::cube) event.core = core_of(task_type);
    r_.add_host(event, name.starts_with("hcom_") ? ascend_type_of(name) : name);
  }

  Recording& r_;
  bool has_table_;
  Path file_;
  std::array<JsonStream::Held, kFields> texts_;
  std::array<std::string, 2> shapes_;
  std::uint32_t present_ = 0;
  std::array<std::uint32_t, 64> recent_lanes_{};
  Index unpaired_ = 0;
  Index damaged_ = 0;
  std::string first_damage_;
  std::unordered_map<Name, bool> are_collectives_;
  std::map<std::string, std::string> processes_;
  std::map<std::uint32_t, std::string> threads_;
};

}  // namespace

void read_traces(const Source& source, Recording& recording, const Stream::OnRead& on_read) {
  TraceReader reader(recording, !source.kernels.empty());
  for (const Path& file : source.traces) reader.read(file, on_read);
  reader.classify_lanes();
}

}  // namespace sinew::profile
