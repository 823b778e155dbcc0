#include "data/table_scan.h"

#include "base/digest.h"
#include "base/shortage.h"

namespace sinew::data {

TableScan::TableScan(const Context& context, FileId table)
    : c_(context), table_(table), file_(context.catalog.table_file(table)) {}

std::map<Index, std::string> TableScan::read(const std::vector<Index>& episodes) {
  for (const Index place : episodes) seen_[c_.catalog.episodes[place].number] = {.place = place};
  std::optional<std::string> unreadable;
  try {
    Table table(file_);
    choose_columns(table);
    Index row_in_file = 0;
    table.read(columns_, [&](const Rows& rows) {
      for (Index row = 0; row < rows.count(); ++row) take(rows, row, row_in_file++);
      flush();
      return true;
    });
  } catch (const Error& error) {
    if (is_shortage(error)) throw;
    unreadable = error.what();
  }
  if (write_failure_) throw Error(*write_failure_ + "; set TMPDIR to a folder with room");
  std::map<Index, std::string> lost;
  for (auto& [number, seen] : seen_) {
    if (seen.rows == 0 && (unreadable || c_.catalog.episodes[seen.place].length != 0)) {
      lost[seen.place] = unreadable.value_or("");
    } else if (unreadable) {
      c_.findings.add({Finding::error, "file", number, *unreadable});
    } else {
      conclude(seen);
    }
  }
  return lost;
}

Index TableScan::add_column(const std::string& name) {
  columns_.push_back(name);
  return std::ssize(columns_) - 1;
}

void TableScan::choose_columns(const Table& table) {
  if (!c_.catalog.is_isaac_groots) episode_column_ = add_column("episode_index");
  if (table.has("frame_index")) frame_column_ = add_column("frame_index");
  if (table.has("timestamp")) time_column_ = add_column("timestamp");
  if (c_.selection.episode_task_key.empty()) task_column_ = add_column(c_.selection.task_column);
  for (const std::vector<Slice>* slices : {&c_.selection.state, &c_.selection.action}) {
    for (const Slice& slice : *slices) {
      const Feature* feature = c_.catalog.find(slice.column);
      slices_.push_back({slice, add_column(slice.column), feature == nullptr ? slice.count : count_of(feature->shape)});
    }
  }
}

void TableScan::report(Seen& seen, Finding::Severity severity, const std::string& kind, const std::string& what) {
  if (!seen.faults.emplace(kind, severity).second) return;
  const Index number = c_.catalog.episodes[seen.place].number;
  c_.findings.add({severity, kind, number, fmt::format("{}: episode {} {}", file_.string(), number, what)});
}

void TableScan::take(const Rows& rows, Index row, Index row_in_file) {
  const auto found = episode_column_ ? seen_.find(rows.integer(*episode_column_, row)) : seen_.begin();
  if (found == seen_.end()) return;
  Seen& seen = found->second;
  Episode& episode = c_.catalog.episodes[seen.place];
  const Index frame = seen.rows++;
  if (frame == 0) std::tie(episode.table, episode.first_row) = std::pair(table_, row_in_file);
  if (frame >= episode.length) return;
  if (row_in_file != episode.first_row + frame) {
    report(seen, Finding::error, "frames", fmt::format("is interrupted by another episode at frame {}", frame));
  }
  if (frame_column_) check_frame_index(seen, frame, rows.integer(*frame_column_, row));
  const double time = time_column_ ? rows.number(*time_column_, row) : std::numeric_limits<double>::quiet_NaN();
  if (time_column_) note_time(seen, frame, time);
  append(rows, row, seen, frame, time);
}

void TableScan::check_frame_index(Seen& seen, Index frame, Index stated) {
  const Index before = std::exchange(seen.last_frame, stated);
  if (stated < before) {
    report(seen, Finding::error, "frames", fmt::format("has rows out of order: frame {} follows {}", stated, before));
  } else if (stated != frame) {
    c_.catalog.episodes[seen.place].has_gaps = true;
    report(seen, Finding::warning, "frames",
           fmt::format("has frame {} in its row {}, so rows may have been removed", stated, frame));
  }
}

void TableScan::note_time(Seen& seen, Index frame, double time) const {
  const double due = static_cast<double>(frame) / c_.catalog.fps;
  const double drift = std::isfinite(time) ? std::abs(time - due) : std::numeric_limits<double>::infinity();
  if (drift > time_tolerance(due) && drift > seen.drift + time_tolerance(due)) {
    std::tie(seen.drift, seen.drift_frame) = std::pair(drift, frame);
  }
}

Index TableScan::task_at(const Rows& rows, Index row, Seen& seen, Index frame) {
  if (!task_column_) {
    const auto covers = [&](const TaskSpan& span) { return frame >= span.start && frame < span.end; };
    return std::ranges::find_if(c_.catalog.episodes[seen.place].tasks, covers)->task;
  }
  const Index task = rows.integer(*task_column_, row);
  if (!c_.catalog.tasks.contains(task)) {
    report(seen, Finding::error, "task", fmt::format("has the unknown task {} at frame {}", task, frame));
  }
  return task;
}

void TableScan::append(const Rows& rows, Index row, Seen& seen, Index frame, double time) {
  const Index position = c_.frames.start_of(seen.place) + frame;
  if (position != pending_start_ + std::ssize(pending_times_)) {
    flush();
    pending_start_ = position;
  }
  pending_times_.push_back(time);
  pending_records_.push_back(static_cast<float>(task_at(rows, row, seen, frame)));
  for (const auto& [slice, column, stated_width] : slices_) {
    const Index end = slice.first + slice.count;
    const Index width = c_.selection.follows_isaac_groot ? std::max(end, rows.width(column)) : stated_width;
    const std::span<const double> values = rows.numbers(column, row, width);
    for (Index at = slice.first; at < end; ++at) {
      pending_records_.push_back(to_float(values[at]));
      if (is_finite_float(values[at])) continue;
      report(seen, Finding::error, "not finite",
             fmt::format("has {} in {}[{}] at frame {}", values[at], slice.column, at, frame));
    }
  }
}

void TableScan::flush() {
  const auto write = [&](const File& file, const auto& values, Index per_frame) {
    const std::span bytes = std::as_bytes(std::span(values));
    file.write_at(pending_start_ * per_frame * Index{sizeof(values[0])}, as_chars(bytes.data(), bytes.size()));
  };
  // A write error is kept separately, so that a full disk is not reported as a damaged table.
  try {
    write(c_.records, pending_records_, c_.frames.record_size());
    write(c_.times, pending_times_, 1);
  } catch (const Error& error) {
    write_failure_ = error.what();
  }
  pending_start_ += std::ssize(pending_times_);
  pending_records_.clear();
  pending_times_.clear();
}

void TableScan::conclude(Seen& seen) {
  const Index length = c_.catalog.episodes[seen.place].length;
  if (seen.rows > length && c_.catalog.is_isaac_groots) {
    report(seen, Finding::warning, "frames",
           fmt::format("has {} rows, where meta/ says {}; the last are unused", seen.rows, length));
  } else if (seen.rows != length) {
    report(seen, Finding::error, "frames",
           fmt::format("has {} frames: {} rows, where meta/ says {}", seen.rows < length ? "missing" : "extra",
                       seen.rows, length));
  }
  if (seen.drift == 0) return;
  report(seen, Finding::warning, "timestamps",
         seen.drift_frame == 0
             ? fmt::format("has timestamps that start {:.4g} s from 0", seen.drift)
             : fmt::format("has drifting timestamps, off by {:.4g} s at frame {}", seen.drift, seen.drift_frame));
}

}  // namespace sinew::data
