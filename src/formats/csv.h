#pragma once

#include <optional>
#include <vector>

#include "formats/stream.h"

namespace sinew {

/// Reads a table of any length by its columns' names, also as spreadsheets save it: with semicolons or tabs, and
/// decimal commas.
class CsvReader {
 public:
  static constexpr Index kMaxColumns = 4096;
  using Column = Index;
  static constexpr Column kAbsent = -1;

  explicit CsvReader(Path file, Stream::OnRead on_read = {});

  /// The first of these that is there, in any case.
  Column find(std::initializer_list<std::string_view> names) const;
  Column require(std::initializer_list<std::string_view> names) const;

  /// Passes over empty rows, and over those that do not fit the header.
  bool next();
  /// What was passed over or cut off, if anything was.
  std::string losses() const;
  /// Without the space around it. An absent column gives nothing.
  std::string_view text(Column column) const;
  /// With a decimal point. "N/A" gives nothing.
  std::string digits(Column column) const;
  std::optional<double> number(Column column) const;
  /// Fails with `file: row 7: "column" is "cell", complaint`.
  [[noreturn]] void refuse(Column column, std::string_view complaint) const;

 private:
  bool read_row();
  /// False if the window ends before the row does.
  bool split_row(bool is_last);

  Stream in_;
  char delimiter_ = ',';
  std::vector<std::string> header_;
  std::string room_;
  std::string_view cells_;  ///< Back to back, in that.
  std::vector<std::size_t> ends_;
  Index row_ = 0;
  Index misfits_ = 0;
  std::string first_misfit_;
};

/// Quoted if need be, and never what a spreadsheet would take for a formula.
std::string csv_text(std::string_view text);

}  // namespace sinew
