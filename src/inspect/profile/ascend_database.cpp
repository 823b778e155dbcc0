#include <fmt/ranges.h>
#include <sqlite3.h>

#include <cerrno>
#include <cstring>

#include "base/text.h"
#include "inspect/profile/operators.h"
#include "inspect/profile/recording.h"

namespace sinew::profile {
namespace {

class SqliteRow {
 public:
  explicit SqliteRow(sqlite3_stmt* statement) : statement_(statement) {}
  bool is_null(int column) const { return sqlite3_column_type(statement_, column) == SQLITE_NULL; }
  /// Digits that are stored as text are converted too.
  std::int64_t integer(int column) const { return sqlite3_column_int64(statement_, column); }
  double real(int column) const { return std::clamp(sqlite3_column_double(statement_, column), -1e18, 1e18); }
  std::string_view text(int column) const {
    const unsigned char* bytes = sqlite3_column_text(statement_, column);
    return bytes == nullptr ? "" : reinterpret_cast<const char*>(bytes);
  }

 private:
  sqlite3_stmt* statement_;
};

/// A read-only SQLite database. Opening it creates no files, and its views are never run.
class SqliteDatabase {
 public:
  explicit SqliteDatabase(Path file) : file_(std::move(file)) {
    std::string uri = "file:";
    for (const char c : std::filesystem::absolute(file_).string()) {
      uri += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
    if (!is_file(file_.string() + "-wal")) uri += "?immutable=1";
    sqlite3* opened = nullptr;
    const int status = sqlite3_open_v2(uri.c_str(), &opened, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, nullptr);
    handle_.reset(opened, sqlite3_close);
    check(status == SQLITE_OK);
    for (const int setting : {SQLITE_DBCONFIG_ENABLE_VIEW, SQLITE_DBCONFIG_TRUSTED_SCHEMA}) {
      sqlite3_db_config(opened, setting, 0, nullptr);
    }
    for_each("SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'",
             [&](const SqliteRow& row) { columns_[std::string(row.text(0))].emplace(row.text(1)); });
  }

  const Path& file() const { return file_; }
  bool has(const std::string& table) const { return columns_.contains(table); }
  /// Returns the first of `names` that is a column of the table, or "NULL". Ascend's releases rename and add columns.
  const char* column(const std::string& table, std::initializer_list<const char*> names) const {
    const auto found =
        std::ranges::find_if(names, [&](const char* name) { return has(table) && columns_.at(table).contains(name); });
    return found == names.end() ? "NULL" : *found;
  }

  void for_each(const std::string& query, const std::function<void(const SqliteRow&)>& visit) const {
    sqlite3_stmt* prepared = nullptr;
    check(sqlite3_prepare_v2(handle_.get(), query.c_str(), -1, &prepared, nullptr) == SQLITE_OK);
    const std::shared_ptr<sqlite3_stmt> statement(prepared, sqlite3_finalize);
    int status = 0;
    while ((status = sqlite3_step(prepared)) == SQLITE_ROW) visit(SqliteRow(prepared));
    check(status == SQLITE_DONE);
  }

  /// Does nothing if the table is missing.
  void select(const std::string& columns, const std::string& table,
              const std::function<void(const SqliteRow&)>& visit) const {
    if (has(table)) for_each(fmt::format("SELECT {} FROM {}", columns, table), visit);
  }

 private:
  void check(bool succeeded) const {
    if (succeeded) return;
    const int code = sqlite3_errcode(handle_.get());
    if (code == SQLITE_NOMEM) throw std::bad_alloc();
    // SQLite sorts in temporary files, so even a read can find the disk full.
    const int cause = code == SQLITE_FULL ? ENOSPC : sqlite3_system_errno(handle_.get());
    const bool has_cause = cause != 0 && (code == SQLITE_FULL || code == SQLITE_IOERR || code == SQLITE_CANTOPEN);
    fail_in(file_, "cannot be read: {}", has_cause ? std::strerror(cause) : sqlite3_errmsg(handle_.get()));
  }

  Path file_;
  std::shared_ptr<sqlite3> handle_;
  std::map<std::string, std::set<std::string>> columns_;
};

class DatabaseReader {
 public:
  DatabaseReader(const Path& file, Recording& recording) : db_(file), r_(recording) {
    if (!db_.has("STRING_IDS")) {
      fail_in(file, "has no table STRING_IDS, so it holds no events; give ascend_pytorch_profiler*.db or msprof*.db");
    }
    db_.select("id, value", "STRING_IDS", [&](const SqliteRow& row) {
      if (!r_.names.is_full()) strings_[row.integer(0)] = r_.names.of(row.text(1));
    });
    db_.select("rankId", "RANK_DEVICE_MAP", [&](const SqliteRow& row) {
      if (row.integer(0) >= 0) r_.rank = row.integer(0);
    });
  }

  void read_kernels() {
    if (!db_.has("TASK") || !db_.has("COMPUTE_TASK_INFO")) return;
    const std::string counters =
        !db_.has("TASK_PMU_INFO")
            ? "(SELECT NULL globalTaskId, 0 multiplying, 0 loading, 0 busiest)"
            : fmt::format(
                  "(SELECT globalTaskId, max(iif(s.value IN ('aic_mac_ratio', 'mac_ratio'), p.value, 0)) multiplying, "
                  "max(iif(s.value IN ('aic_mte2_ratio', 'mte2_ratio'), p.value, 0)) loading, "
                  "max(iif(replace(replace(s.value, 'aic_', ''), 'aiv_', '') IN ('{}'), p.value, 0)) busiest "
                  "FROM TASK_PMU_INFO p JOIN STRING_IDS s ON s.id = p.name GROUP BY globalTaskId)",
                  fmt::join(kPipelineCounters, "', '"));
    db_.for_each(
        fmt::format(
            "SELECT t.startNs, t.endNs, t.connectionId, t.deviceId, t.streamId, c.name, c.opType, c.taskType, "
            "c.inputShapes, c.outputShapes, multiplying, loading, busiest, {}, {} FROM TASK t JOIN COMPUTE_TASK_INFO c "
            "USING (globalTaskId) LEFT JOIN {} USING (globalTaskId)",
            db_.column("COMPUTE_TASK_INFO", {"blockDim", "blockNum"}), db_.column("COMPUTE_TASK_INFO", {"opState"}),
            counters),
        [&](const SqliteRow& row) {
          Event event = on_device(row, serves_collective(text(row, 5)) ? Kind::signal : Kind::compute,
                                  fmt::format("Stream {}", row.text(4)));
          event.name = name(row, 5);
          event.type = name(row, 6);
          event.core = core_of(text(row, 7));
          event.shapes = r_.names.of(join_shapes(text(row, 8), text(row, 9)));
          event.multiplying = percent_of(row.real(10));
          event.loading = percent_of(row.real(11));
          event.busiest = percent_of(row.real(12));
          event.blocks = blocks_of(row.real(13));
          event.is_compiled_for_any_shape = text(row, 14) == "dynamic" && !text(row, 5).starts_with("aclnn");
          r_.add(event);
        });
    db_.select("timestampNs, freq", "AICORE_FREQ", [&](const SqliteRow& row) {
      r_.add({.start = row.integer(0), .amount = row.real(1), .kind = Kind::clock});
    });
  }

  void read_communication() {
    const std::string table = "COMMUNICATION_OP";
    const auto dtypes = names_in("ENUM_HCCL_DATA_TYPE");
    db_.select(
        fmt::format("startNs, endNs, connectionId, {}, opName, {}, {}, {}", db_.column(table, {"deviceId"}),
                    db_.column(table, {"count"}), db_.column(table, {"dataType"}), db_.column(table, {"groupName"})),
        table, [&](const SqliteRow& row) {
          Event event = on_device(row, Kind::communication, fmt::format("Collectives {}", row.text(7)));
          r_.lanes[event.lane].group = row.text(7);
          event.name = r_.names.of(ascend_type_of(text(row, 4)));
          if (dtypes.contains(row.integer(6))) event.amount = row.real(5) * bytes_of(dtypes.at(row.integer(6)));
          r_.add(event);
        });
    if (!db_.has("TASK") || !db_.has("COMMUNICATION_TASK_INFO")) return;
    const auto links = names_in("ENUM_HCCL_LINK_TYPE");
    const std::string tasks = "COMMUNICATION_TASK_INFO";
    db_.for_each(
        fmt::format("SELECT t.startNs, t.endNs, NULL, t.deviceId, c.srcRank, c.dstRank, c.size, c.linkType, {}, {}, "
                    "c.taskType FROM TASK t JOIN {} c USING (globalTaskId)",
                    db_.column(tasks, {"groupName"}), db_.column(tasks, {"planeId"}), tasks),
        [&](const SqliteRow& row) {
          Event event = on_device(row, Kind::signal, fmt::format("Collectives {}, plane {}", row.text(8), row.text(9)));
          r_.lanes[event.lane].group = row.text(8);
          r_.lanes[event.lane].plane = row.integer(9);
          event.name = name(row, 10);
          event.peer = peer_of(row.integer(5));
          event.task = task_of(text(row, 10), row.real(6));
          const auto link = links.find(row.integer(7));
          if (row.real(6) > 0 && link != links.end() && times_its_transfers(link->second)) {
            event.kind = Kind::transfer;
            event.name = r_.names.of(fmt::format("{} {}", row.text(4), row.text(5)));
            event.type = r_.names.of(link->second);
            event.amount = row.real(6);
          }
          r_.add(event);
        });
  }

  void read_host() {
    db_.select("startNs, endNs, id", "STEP_TIME", [&](const SqliteRow& row) {
      Event event = timed(row, Kind::annotation);
      event.lane = r_.lane_of(db_.file(), "Python", "Steps");
      r_.add_host(event, fmt::format("ProfilerStep#{}", row.text(2)));
    });
    const bool has_steps = r_.has_host_steps;
    const std::string api = "PYTORCH_API";
    constexpr int kOperator = 50001;
    const std::unordered_map<std::int64_t, Name> stacks = read_stacks();
    db_.select(fmt::format("startNs, endNs, globalTid, name, {}, {}, {}", db_.column(api, {"type"}),
                           db_.column(api, {"inputShapes"}), db_.column(api, {"callchainId"})),
               api, [&](const SqliteRow& row) {
                 if (has_steps && text(row, 3).starts_with("ProfilerStep#")) return;
                 Event event = on_host(
                     row, row.is_null(4) || row.integer(4) == kOperator ? Kind::host_operator : Kind::background,
                     "Python");
                 event.shapes = r_.names.of(join_shapes(text(row, 5)));
                 if (!row.is_null(6) && stacks.contains(row.integer(6))) event.stack = stacks.at(row.integer(6));
                 r_.add_host(event, text(row, 3));
               });
    if (db_.has(api) && db_.has("CONNECTION_IDS")) {
      db_.for_each(fmt::format("SELECT startNs, startNs, globalTid, c.connectionId FROM PYTORCH_API p JOIN "
                               "CONNECTION_IDS c ON c.id = p.connectionId WHERE ifnull({}, {}) = {}",
                               db_.column(api, {"type"}), kOperator, kOperator),
                   [&](const SqliteRow& row) {
                     Event event = on_host(row, Kind::launch, "Python");
                     event.link = link(row, 3);
                     r_.add(event);
                   });
    }
    db_.select("startNs, endNs, globalTid, name", "CANN_API",
               [&](const SqliteRow& row) { r_.add_host(on_host(row, Kind::runtime, "CANN"), text(row, 3)); });
    db_.select("startNs, endNs, globalTid", "GC_RECORD",
               [&](const SqliteRow& row) { r_.add_host(on_host(row, Kind::annotation, "Python GC"), "GC"); });
    db_.select("startNs, max(startNs, ifnull(endNs, 0)), globalTid, message", "MSTX_EVENTS",
               [&](const SqliteRow& row) { r_.add_host(on_host(row, Kind::annotation, "Marks"), text(row, 3)); });
  }

  void read_memory() {
    const std::uint32_t lane = r_.lane_of(db_.file(), kDeviceMemory, "");
    const std::string records = "MEMORY_RECORD";
    db_.select(fmt::format("component, {}, {}, {}", db_.column(records, {"timestamp", "time_stamp"}),
                           db_.column(records, {"totalAllocated", "total_allocated"}),
                           db_.column(records, {"totalReserved", "total_reserved"})),
               records, [&](const SqliteRow& row) {
                 if (text(row, 0) != "PTA" || row.is_null(1)) return;
                 r_.has_device_memory = true;
                 r_.add({.start = row.integer(1),
                         .link = static_cast<std::uint64_t>(std::max(row.real(3), 0.0)),
                         .amount = row.real(2),
                         .lane = lane,
                         .kind = Kind::memory});
               });
    db_.select(fmt::format("name, size, {}", db_.column("OP_MEMORY", {"allocationTime", "allocation_time"})),
               "OP_MEMORY", [&](const SqliteRow& row) {
                 if (!row.is_null(2)) {
                   r_.add({.start = row.integer(2),
                           .amount = row.real(1),
                           .name = name(row, 0),
                           .lane = lane,
                           .kind = Kind::allocation});
                 }
               });
  }

 private:
  std::unordered_map<std::int64_t, Name> read_stacks() {
    std::unordered_map<std::int64_t, Name> stacks;
    if (!r_.keeps_stacks || !db_.has("PYTORCH_CALLCHAINS")) return stacks;
    db_.for_each(
        "SELECT id, group_concat(value, ';') FROM (SELECT c.id, s.value FROM PYTORCH_CALLCHAINS c JOIN STRING_IDS s ON "
        "s.id = c.stack ORDER BY c.id, c.stackDepth) GROUP BY id",
        [&](const SqliteRow& row) { stacks[row.integer(0)] = r_.names.of(row.text(1)); });
    return stacks;
  }

  Name name(const SqliteRow& row, int column) const {
    if (row.is_null(column)) return 0;
    const auto found = strings_.find(row.integer(column));
    return found == strings_.end() ? Names::kOthers : found->second;
  }

  std::string_view text(const SqliteRow& row, int column) const { return r_.names[name(row, column)]; }
  static std::uint64_t link(const SqliteRow& row, int column) {
    return row.is_null(column) ? 0 : static_cast<std::uint64_t>(row.integer(column)) + 1;
  }

  std::map<std::int64_t, std::string> names_in(const std::string& table) const {
    std::map<std::int64_t, std::string> names;
    db_.select("id, name", table, [&](const SqliteRow& row) { names[row.integer(0)] = row.text(1); });
    return names;
  }

  /// Makes an event from a row whose first two columns are the start and end times.
  static Event timed(const SqliteRow& row, Kind kind) {
    const auto [start, end] = std::pair(row.integer(0), row.integer(1));
    const bool is_possible = !row.is_null(0) && start >= 0 && end >= start;
    return {.start = start, .duration = is_possible ? end - start : -1, .kind = kind};
  }

  /// The third column is the thread ID, with the process ID in its upper 32 bits.
  Event on_host(const SqliteRow& row, Kind kind, std::string_view process) {
    Event event = timed(row, kind);
    event.lane = r_.lane_of(db_.file(), process, fmt::format("Thread {}", row.integer(2) & UINT32_MAX));
    return event;
  }

  /// The third and fourth columns are the connection ID and the device. A row with no device uses the last one seen.
  Event on_device(const SqliteRow& row, Kind kind, std::string_view thread) {
    Event event = timed(row, kind);
    event.link = link(row, 2);
    if (!row.is_null(3)) device_ = std::to_string(row.integer(3));
    event.lane = r_.lane_of(db_.file(), "NPU " + device_, thread);
    r_.lanes[event.lane].device = device_;
    return event;
  }

  SqliteDatabase db_;
  Recording& r_;
  std::unordered_map<std::int64_t, Name> strings_;
  std::string device_ = "0";
};

void read_summaries(const SqliteDatabase& db, Recording& r) {
  db.select("sum(computing)", "StepTraceTime", [&](const SqliteRow& row) {
    if (!row.is_null(0)) r.stated_computing = 1e3 * row.real(0);
  });
  db.select("hccl_op_name, transport_type, src_rank, dst_rank, transit_size, transit_time", "CommAnalyzerMatrix",
            [&](const SqliteRow& row) {
              if (is_sum_of_links(row.text(0))) {
                r.state_link({std::string(row.text(1)), row.integer(2), row.integer(3)}, row.real(4), row.real(5));
              }
            });
}

}  // namespace

void read_ascend_database(const Path& file, Recording& recording) {
  recording.platform = Platform::ascend;
  DatabaseReader reader(file, recording);
  reader.read_kernels();
  reader.read_communication();
  reader.read_host();
  reader.read_memory();
  recording.events_in_files = recording.events.size();
  const Path summaries = file.parent_path() / "analysis.db";
  try {
    if (is_file(summaries)) read_summaries(SqliteDatabase(summaries), recording);
  } catch (const Error& error) {
    recording.warnings.push_back(fmt::format("{}; the file is skipped", error.what()));
  }
}

}  // namespace sinew::profile
