#pragma once

#include "base/file.h"
#include "inspect/tables.h"

namespace sinew::dump {

/// The rows of a table, kept as JSON text in a scratch file. As objects, each would take over a kilobyte of memory.
class Rows {
 public:
  void add(const Report& row);
  Index size() const { return std::ssize(starts_) - 1; }
  /// Returns these rows as the text of a JSON list, without its brackets.
  std::string text(Index first, Index count) const;
  Report read(Index first, Index count) const { return Report::parse("[" + text(first, count) + "]"); }

 private:
  std::unique_ptr<File> file_;
  std::string unwritten_;
  std::vector<Index> starts_ = {0};
};

}  // namespace sinew::dump
