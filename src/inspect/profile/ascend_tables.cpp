#include "base/shortage.h"
#include "base/text.h"
#include "inspect/profile/operators.h"
#include "inspect/profile/recording.h"
#include "inspect/streams/csv.h"
#include "inspect/streams/json_stream.h"

namespace sinew::profile {
namespace {

using Key = JsonStream::Key;

using Column = CsvReader::Column;

/// Reads a column of times since the epoch. A spreadsheet keeps 15 of their 19 digits, and may save only 6.
class TimestampColumn {
 public:
  TimestampColumn(const CsvReader& csv, Column column) : csv_(csv), column_(column) {}

  /// Returns nothing if a spreadsheet has clearly destroyed the time.
  std::optional<Nanoseconds> read() {
    const std::string digits = csv_.digits(column_);
    const std::optional<Nanoseconds> time = parse_microseconds(digits);
    if (!time) csv_.refuse(column_, "which is not a time in microseconds");
    const std::size_t exponent = digits.find_first_of("eE");
    if (exponent < kWholeDigits) return std::nullopt;
    ++count_;
    are_all_round_ &= *time > kEpochs && *time % kRounding == 0;
    return time;
  }

  /// Six round timestamps in a row are very unlikely to occur by chance.
  bool seems_rounded() const { return are_all_round_ && count_ >= 6; }

 private:
  static constexpr std::size_t kWholeDigits = 17;
  static constexpr Nanoseconds kEpochs = 1'000'000'000'000'000'000;
  static constexpr Nanoseconds kRounding = 10'000;

  const CsvReader& csv_;
  Column column_;
  Index count_ = 0;
  bool are_all_round_ = true;
};

constexpr std::string_view kUseOriginalFile = "use the file as the profiler wrote it, or give its trace_view.json";

void warn_of_losses(const CsvReader& csv, const Path& file, Recording& r) {
  if (!csv.losses().empty()) r.warn(file, csv.losses());
}

struct BadRows {
  Index count = 0;
  std::string first;

  template <class Read>
  bool survives(const Read& read) {
    try {
      read();
      return true;
    } catch (const Error& error) {
      if (count++ == 0) first = error.what();
      return false;
    }
  }
};

void read_kernel_table(const Path& file, Recording& r, const Stream::OnRead& on_read) {
  CsvReader csv(file, on_read);
  const Column name = csv.require({"Name", "Op Name"});
  const Column start = csv.require({"Start Time(us)", "Task Start Time(us)"});
  const Column duration = csv.require({"Duration(us)", "Task Duration(us)"});
  const Column type = csv.find({"Type", "OP Type"});
  const Column core = csv.find({"Accelerator Core", "Task Type"});
  const auto [step, stream, device] =
      std::tuple(csv.find({"Step Id"}), csv.find({"Stream ID"}), csv.find({"Device_id"}));
  const auto [inputs, outputs] = std::pair(csv.find({"Input Shapes"}), csv.find({"Output Shapes"}));
  const Column multiplying = csv.find({"aic_mac_ratio", "mac_ratio"});
  const Column loading = csv.find({"aic_mte2_ratio", "mte2_ratio"});

  const auto [blocks, state] = std::pair(csv.find({"Block Dim"}), csv.find({"OP State"}));
  std::vector<Column> pipelines;
  for (const char* counter : kPipelineCounters) {
    for (const char* prefix : {"", "aic_", "aiv_"}) {
      pipelines.push_back(csv.find({fmt::format("{}{}", prefix, counter)}));
    }
  }
  std::erase(pipelines, CsvReader::kAbsent);

  // Collectives are taken from the trace if it has them, because it also has their sizes.
  const bool has_collectives = std::ranges::count(r.lanes, Kind::communication, &Lane::kind) != 0;
  TimestampColumn clock(csv, start);
  bool has_types = false;
  Index rows = 0;
  BadRows bad;
  for (; csv.next(); ++rows) {
    std::optional<Nanoseconds> time;
    std::optional<Nanoseconds> lasts;
    const bool is_sound = bad.survives([&] {
      time = clock.read();
      lasts = parse_microseconds(csv.digits(duration));
      if (!lasts || *lasts < 0) csv.refuse(duration, "which is not a time in microseconds");
    });
    if (!is_sound || !lasts) continue;
    if (!time) {
      csv.refuse(start, fmt::format(
                            "so a spreadsheet has rounded the start times, which destroys the order of the kernels; {}",
                            kUseOriginalFile));
    }
    const bool is_collective =
        is_one_of(csv.text(core), {"HCCL", "COMMUNICATION"}) || csv.text(name).starts_with("hcom_");
    if (is_collective && has_collectives) continue;
    Event event{.start = *time, .duration = *lasts, .step = step_number(csv.digits(step))};
    event.kind =
        serves_collective(csv.text(name)) ? Kind::signal : (is_collective ? Kind::communication : Kind::compute);
    event.name = r.names.of(is_collective ? ascend_type_of(csv.text(name)) : csv.text(name));
    event.type = is_collective ? 0 : r.names.of(csv.text(type));
    has_types |= !is_collective && csv.text(type) != "N/A";
    event.shapes = r.names.of(join_shapes(csv.text(inputs), csv.text(outputs)));
    event.core = core_of(csv.text(core));
    event.multiplying = percent_of(csv.number(multiplying).value_or(0));
    event.loading = percent_of(csv.number(loading).value_or(0));
    for (const Column column : pipelines) {
      event.busiest = std::max(event.busiest, percent_of(csv.number(column).value_or(0)));
    }
    event.blocks = blocks_of(csv.number(blocks).value_or(0));
    // Kernels with this prefix come ready-built.
    event.is_compiled_for_any_shape = csv.text(state) == "dynamic" && !csv.text(name).starts_with("aclnn");
    const std::string own(device == CsvReader::kAbsent ? "0" : csv.text(device));
    const std::string thread = is_collective ? "Collectives" : fmt::format("Stream {}", csv.digits(stream));
    event.lane = r.lane_of(file, "NPU " + own, thread);
    r.lanes[event.lane].device = own;
    r.add(event);
  }
  if (bad.count != 0 && bad.count == rows) fail("{}", bad.first);
  if (bad.count != 0) r.warnings.push_back(fmt::format("{}; {} such rows are left out", bad.first, bad.count));
  if (clock.seems_rounded()) {
    r.warn(file, fmt::format("a spreadsheet seems to have rounded the start times to 10 µs, which destroys the overlap "
                             "and the idle time; the operators' durations are still correct; {}",
                             kUseOriginalFile));
  }
  if (rows != 0 && !has_types) {
    r.warn(file, "level 0 records no types, cores or shapes; the kernels' types are taken from their names");
  }
  warn_of_losses(csv, file, r);
}

/// Reads the records of PyTorch's allocator. The other components repeat them, or have no allocated bytes.
void read_memory_table(const Path& file, Recording& r) {
  CsvReader csv(file);
  const auto [component, stamp] = std::pair(csv.require({"Component"}), csv.require({"Timestamp(us)"}));
  const auto [allocated, reserved] =
      std::pair(csv.require({"Total Allocated(MB)"}), csv.require({"Total Reserved(MB)"}));
  const std::uint32_t lane = r.lane_of(file, kDeviceMemory, "");
  const Nanoseconds otherwise = r.first;
  TimestampColumn clock(csv, stamp);
  bool is_destroyed = false;
  while (csv.next()) {
    const std::optional<Nanoseconds> time = clock.read();
    is_destroyed |= !time;
    if (csv.text(component) != "PTA") continue;
    const auto bytes = [&](Column column) { return std::clamp(csv.number(column).value_or(0) * kMiB, 0.0, 1e18); };
    r.has_device_memory = true;
    r.add({.start = time.value_or(otherwise),
           .link = static_cast<std::uint64_t>(bytes(reserved)),
           .amount = bytes(allocated),
           .lane = lane,
           .kind = Kind::memory});
  }
  if (is_destroyed || clock.seems_rounded()) {
    r.warn(file,
           "a spreadsheet has rounded \"Timestamp(us)\", which destroys the memory curve; its peaks are still correct");
  }
  warn_of_losses(csv, file, r);
}

void read_allocation_table(const Path& file, Recording& r) {
  CsvReader csv(file);
  const auto [name, size, stamp] =
      std::tuple(csv.require({"Name"}), csv.require({"Size(KB)"}), csv.require({"Allocation Time(us)"}));
  const std::uint32_t lane = r.lane_of(file, kDeviceMemory, "");
  TimestampColumn clock(csv, stamp);
  bool is_destroyed = false;
  while (csv.next()) {
    if (csv.digits(stamp).empty()) continue;  // This was allocated before the profile began.
    const std::optional<Nanoseconds> time = clock.read();
    is_destroyed |= !time;
    if (!time) continue;
    r.has_device_memory = true;
    r.add({.start = *time,
           .amount = 1024 * csv.number(size).value_or(0),
           .name = r.names.of(csv.text(name)),
           .lane = lane,
           .kind = Kind::allocation});
  }
  if (is_destroyed || clock.seems_rounded()) {
    r.warn(file,
           "a spreadsheet has rounded \"Allocation Time(us)\", which destroys the memory figures for each operator");
  }
  warn_of_losses(csv, file, r);
}

void read_stated_computing(const Path& file, Recording& r) {
  CsvReader csv(file);
  const Column computing = csv.require({"Computing"});
  while (csv.next()) r.stated_computing = r.stated_computing.value_or(0) + 1e3 * csv.number(computing).value_or(0);
}

/// The JSON is nested by step, then "p2p" or "collective", then operation, then "source-destination".
void read_stated_links(const Path& file, Recording& r) {
  JsonStream json(file);
  const auto read_link = [&](Key ends) {
    const std::size_t dash = std::min(ends.find('-'), ends.size());
    Link link{"", whole_number(ends.substr(0, dash)).value_or(0),
              whole_number(ends.substr(std::min(dash + 1, ends.size()))).value_or(0)};
    double megabytes = 0;
    double milliseconds = 0;
    json.members([&](Key key) {
      const std::string_view value = json.scalar();
      if (key == "Transport Type") link.type = value.substr(0, 20);
      if (key == "Transit Size(MB)") megabytes = real_number(value).value_or(0);
      if (key == "Transit Time(ms)") milliseconds = real_number(value).value_or(0);
    });
    r.state_link(link, megabytes, milliseconds);
  };
  try {
    json.members([&](Key /*step*/) {
      json.members([&](Key /*kind*/) {
        json.members([&](Key name) { is_sum_of_links(name) ? json.members(read_link) : json.skip(); });
      });
    });
  } catch (const JsonStream::Ended&) {
    r.warn(file, "ends early");
  }
}

}  // namespace

void read_ascend_tables(const Source& source, Recording& recording, const Stream::OnRead& on_read) {
  if (!source.kernels.empty()) recording.platform = Platform::ascend;
  for (const Path& file : source.kernels) read_kernel_table(file, recording, on_read);
  for (const auto& [name, read] : {std::pair("memory_record.csv", &read_memory_table),
                                   {"operator_memory.csv", read_allocation_table},
                                   {"step_trace_time.csv", read_stated_computing},
                                   {"communication_matrix.json", read_stated_links}}) {
    try {
      if (is_file(source.place / name)) read(source.place / name, recording);
    } catch (const Error& error) {
      if (is_shortage(error)) throw;
      recording.warnings.push_back(fmt::format("{}; the rest of that file is skipped", error.what()));
    }
  }
}

}  // namespace sinew::profile
