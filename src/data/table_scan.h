#pragma once

#include "data/frames.h"
#include "data/readers.h"

namespace sinew::data {

/// Checks the rows of one table's episodes, and writes their records and their timestamps.
class TableScan {
 public:
  struct Context {
    Catalog& catalog;
    const Selection& selection;
    const Frames& frames;
    const File& records;
    const File& times;
    Findings& findings;
  };

  TableScan(const Context& context, FileId table);

  /// `episodes` holds indices into the catalog's list. Returns those that have no row here, each with the message to
  /// report if no other table has them.
  std::map<Index, std::string> read(const std::vector<Index>& episodes);

 private:
  struct PlacedSlice {
    Slice slice;
    Index column;
    Index stated_width;  ///< info.json gives the whole column this many values.
  };

  struct Seen {
    Index place = 0;
    Index rows = 0;
    Index last_frame = -1;
    double drift = 0;
    Index drift_frame = 0;
    std::set<std::pair<std::string, Finding::Severity>> faults;
  };

  /// Returns the column's position among those that are read.
  Index add_column(const std::string& name);
  void choose_columns(const Table& table);
  /// Reports a problem, at most once for each kind and episode.
  void report(Seen& seen, Finding::Severity severity, const std::string& kind, const std::string& what);
  void take(const Rows& rows, Index row, Index row_in_file);
  void check_frame_index(Seen& seen, Index frame, Index stated);
  void note_time(Seen& seen, Index frame, double time) const;
  Index task_at(const Rows& rows, Index row, Seen& seen, Index frame);
  void append(const Rows& rows, Index row, Seen& seen, Index frame, double time);
  void flush();
  void conclude(Seen& seen);

  Context c_;
  FileId table_;
  Path file_;
  std::vector<std::string> columns_;
  std::optional<Index> episode_column_;
  std::optional<Index> frame_column_;
  std::optional<Index> time_column_;
  std::optional<Index> task_column_;
  std::vector<PlacedSlice> slices_;
  std::map<Index, Seen> seen_;  ///< The key is the episode's number.
  std::vector<float> pending_records_;
  std::vector<double> pending_times_;
  Index pending_start_ = 0;
  std::optional<std::string> write_failure_;
};

}  // namespace sinew::data
