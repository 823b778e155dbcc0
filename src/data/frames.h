#pragma once

#include "base/reporter.h"
#include "data/findings.h"
#include "data/selection.h"

namespace sinew::data {

/// Returns the seconds by which a timestamp may be off, as in LeRobot. float32 is coarser than that after an hour.
inline double time_tolerance(double seconds) { return 1e-4 + std::abs(seconds) * 0x1p-23; }

/// Each frame's task, state and action. Parquet cannot be read a row at a time, so they are copied to a scratch file
/// while every row is checked.
class Frames {
 public:
  /// Reads and checks every table, and corrects where the catalog says that each episode's rows are.
  Frames(Catalog& catalog, const Selection& selection, Findings& findings, const Reporter& reporter);

  /// Frames are numbered consecutively across all episodes.
  Index count() const { return starts_.back(); }
  Index start_of(Index episode) const { return starts_[episode]; }
  /// Returns the index of the frame's episode in the catalog's list.
  Index episode_of(Index frame) const { return std::ranges::upper_bound(starts_, frame) - starts_.begin() - 1; }

  /// A record is the task's number, the state, and the action.
  Index record_size() const { return 1 + state_dim + action_dim; }
  std::vector<float> records(Index first, Index count) const;
  /// Returns the rows' timestamps in seconds, or NaN if the table has none.
  std::vector<double> times(Index first, Index count) const;
  /// Returns a hash of all records.
  std::string digest() const;

  const Index state_dim;
  const Index action_dim;

 private:
  std::vector<Index> starts_;
  std::unique_ptr<File> records_;
  std::unique_ptr<File> times_;
};

}  // namespace sinew::data
