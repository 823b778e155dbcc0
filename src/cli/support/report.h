#pragma once

#include <fmt/format.h>

#include "base/file.h"
#include "base/terminal.h"
#include "base/text.h"
#include "inspect/tables.h"
#include "sinew/policy.h"

namespace sinew::cli {

inline void print_json(const Report& report) { fmt::print("{}\n", encode(report)); }

inline void note_saved_report(const Path& stem) {
  note(fmt::format("Saved {}.html, and the same results as JSON and CSV beside it\n", stem.string()));
}

inline void save_report(const Path& folder, const std::string& name, const Report& report, std::string_view page) {
  save_tables(folder, name, report);
  write_file(folder / (name + ".html"), page);
  note_saved_report(folder / name);
}

inline std::vector<std::vector<float>> rows_of(const Actions& actions) {
  std::vector<std::vector<float>> rows;
  for (auto row = actions.values.begin(); row != actions.values.end(); row += actions.dim) {
    rows.emplace_back(row, row + actions.dim);
  }
  return rows;
}

/// Formats one line of a two-column report for people.
template <class... Args>
std::string field_line(std::string_view label, fmt::format_string<Args...> format, Args&&... args) {
  return fmt::format("{:<13}{}\n", label, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void print_field(std::string_view label, fmt::format_string<Args...> format, Args&&... args) {
  fmt::print("{}", field_line(label, format, std::forward<Args>(args)...));
}

}  // namespace sinew::cli
