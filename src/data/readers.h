// Reads Parquet and video through the module that `sinew build-data` builds.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"
#include "data/module/interface.h"
#include "sinew/observation.h"

namespace sinew::data {

/// Returns $SINEW_DATA, or else this installation's lib/sinew-data.
Path module_folder();
/// Loads the module. If it is not built, the Error says how to build it.
void load_module();

/// A batch of rows of the requested columns.
class Rows {
 public:
  Rows(std::span<const std::string> names, std::span<const raw::Cells> cells, Index count)
      : names_(names), cells_(cells), count_(count) {}

  Index count() const { return count_; }
  Index width(Index column) const { return cells_[column].width; }
  /// These throw Error if the column has another type or width.
  std::span<const double> numbers(Index column, Index row, Index width) const;
  double number(Index column, Index row) const { return numbers(column, row, 1)[0]; }
  Index integer(Index column, Index row) const;
  /// Returns nothing for a null cell.
  std::optional<std::string_view> bytes(Index column, Index row) const;

 private:
  std::span<const std::string> names_;
  std::span<const raw::Cells> cells_;
  Index count_;
};

class Table {
 public:
  static constexpr int kAllGroups = -1;

  explicit Table(Path file);

  bool has(const std::string& column) const { return table_->has(column.c_str()); }
  /// Returns each row group's first row, followed by the total number of rows.
  std::vector<Index> group_starts() const;
  /// Calls `visit` on each batch until it returns false. Any Error is prefixed with the file's path.
  void read(const std::vector<std::string>& columns, const std::function<bool(const Rows&)>& visit,
            int group = kAllGroups, int rows_at_once = 2048);

 private:
  Path file_;
  std::unique_ptr<raw::Table> table_;
};

using Video = std::unique_ptr<raw::Video>;

Video open_video(const Path& file);

/// Decodes video frames. Each thread needs its own.
class Decoder {
 public:
  Image decode(raw::Video& video, Index frame);

 private:
  std::unique_ptr<raw::Decoder> decoder_;
};

}  // namespace sinew::data
