#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "sinew/policy.h"

namespace sinew::cli {

using Report = nlohmann::ordered_json;

inline void print_json(const Report& report) {
  // A path need not be UTF-8.
  fmt::print("{}\n", report.dump(-1, ' ', false, Report::error_handler_t::replace));
}

inline std::vector<std::vector<float>> rows_of(const Actions& actions) {
  std::vector<std::vector<float>> rows;
  for (auto row = actions.values.begin(); row != actions.values.end(); row += actions.dim) {
    rows.emplace_back(row, row + actions.dim);
  }
  return rows;
}

/// One line of a two-column report for people.
template <class... Args>
void print_field(std::string_view label, fmt::format_string<Args...> format, Args&&... args) {
  fmt::print("{:<13}{}\n", label, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace sinew::cli
