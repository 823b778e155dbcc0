#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace sinew::cli {

using Report = nlohmann::ordered_json;

inline void print_json(const Report& report) {
  // A path need not be UTF-8.
  fmt::print("{}\n", report.dump(-1, ' ', false, Report::error_handler_t::replace));
}

/// One line of a two-column report for people.
template <class... Args>
void print_field(std::string_view label, fmt::format_string<Args...> format, Args&&... args) {
  fmt::print("{:<13}{}\n", label, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace sinew::cli
