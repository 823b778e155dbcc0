#include "inspect/tables.h"

#include <fmt/ranges.h>

#include "base/installation.h"
#include "base/text.h"
#include "inspect/streams/csv.h"
#include "inspect/units.h"

namespace sinew {
namespace {

constexpr Index kMaxCellWidth = 64;

bool starts_character(char c) { return (c & 0xC0) != 0x80; }
Index width_of(std::string_view text) { return std::ranges::count_if(text, starts_character); }

/// Shortens text to fit a cell. A kernel name keeps its start, and a module path keeps its end.
std::string shortened(std::string text) {
  const Index width = width_of(text);
  if (width <= kMaxCellWidth) return text;
  const auto place_of = [&](Index character) {
    std::size_t place = 0;
    for (Index seen = 0; (seen += starts_character(text[place]) ? 1 : 0) <= character;) ++place;
    return place;
  };
  const bool is_path = text.find_first_of(" <(") == std::string::npos && text.find('.') != std::string::npos;
  return is_path ? "…" + text.substr(place_of(width - kMaxCellWidth + 1))
                 : text.substr(0, place_of(kMaxCellWidth - 1)) + "…";
}

/// These keys get a clearer column heading than their own words. page/page.js has the same list.
constexpr auto kColumnHeadings = std::to_array<std::pair<std::string_view, const char*>>({
    {"flops_per_second", "FLOP/s"},
    {"bytes_per_second", "Bandwidth"},
    {"loss_us", "Change in time"},
    {"loss_bytes", "Change in memory"},
    {"free_us", "Idle"},
    {"bubble_us", "Pipeline bubble"},
    {"preparing_us", "Time to first kernel"},
    {"self_us", "Self time"},
    {"host_us", "Host time"},
    {"device_us", "Device time"},
    {"wait_us", "Waiting"},
    {"roofline_share", "Share of roofline"},
    {"error", "Relative error"},
    {"distance", "L2 distance"},
    {"nans", "NaNs"},
    {"within_0.1_percent", "Within 0.1%"},
    {"within_0.5_percent", "Within 0.5%"},
});

std::string heading_of(std::string_view key) {
  for (const auto& [known, heading] : kColumnHeadings) {
    if (key == known) return heading;
  }
  for (const std::string_view unit : {"_us", "_bytes"}) {
    if (key.ends_with(unit)) key.remove_suffix(unit.size());
  }
  std::string heading = replace_all(key, "_", " ");
  heading[0] = static_cast<char>(std::toupper(heading[0]));
  return heading;
}

bool is_table(const Report& value) { return value.is_array() && !value.empty() && value[0].is_object(); }

std::string read_page_asset(const std::string& name) {
  return read_file(installed_file("src/inspect/page") / name, kMiB);
}

}  // namespace

std::string encode(const Report& report) { return report.dump(-1, ' ', false, Report::error_handler_t::replace); }

Report largest_first(const Report& rows, const std::string& key) {
  std::vector<std::pair<double, std::size_t>> order;
  for (const Report& row : rows) order.emplace_back(-std::abs(row[key].get<double>()), order.size());
  std::ranges::sort(order);
  Report sorted = Report::array();
  for (const auto& [size, place] : order) sorted.push_back(rows[place]);
  return sorted;
}

std::string cell_text(std::string_view key, const Report& value) {
  if (value.is_null()) return "";
  if (value.is_string()) return printable(value.get_ref<const std::string&>());
  if (!value.is_number()) return printable(encode(value));
  const double number = value;
  if (std::isnan(number)) return "";
  if (key.ends_with("_us")) return as_time(1e3 * number);
  if (key.ends_with("_bytes")) return as_size(number);
  if (key == "flops_per_second") return with_unit(number / 1e6, 1000, {"M", "G", "T", "P"});
  if (key == "bytes_per_second") return with_unit(number / 1e6, 1000, {"MB/s", "GB/s"});
  if (key.ends_with("share") || key.starts_with("within")) return fmt::format("{:.1f}%", 100 * number);
  if (key == "ratio") return fmt::format("{:.2f}×", number);
  if (key == "cosine") return fmt::format("{:.6f}", number);
  return number == std::round(number) && std::abs(number) < 1e15 ? fmt::format("{:.0f}", number)
                                                                 : fmt::format("{:.3g}", number);
}

std::string table_text(std::string_view title, const Report& rows, std::size_t max_rows,
                       std::vector<std::string> keys) {
  if (!is_table(rows)) return "";
  if (keys.empty()) {
    for (const auto& [key, value] : rows[0].items()) keys.push_back(key);
  }
  const std::size_t count = std::min(max_rows, rows.size());
  std::vector<std::string> lines(count + 1);
  for (const std::string& key : keys) {
    std::vector<std::string> cells = {heading_of(key)};
    bool is_text = false;
    // A column of zeros says nothing, unless its numbers are names.
    bool has_value = is_one_of(key, {"step", "rank", "source", "destination", "task", "trial", "error"});
    for (std::size_t i = 0; i < count; ++i) {
      const Report value = rows[i].value(key, Report());
      cells.push_back(shortened(cell_text(key, value)));
      is_text |= value.is_string();
      has_value |= value != 0;
    }
    if (!has_value || std::all_of(cells.begin() + 1, cells.end(), std::mem_fn(&std::string::empty))) continue;
    const Index width = width_of(std::ranges::max(cells, {}, width_of));
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const std::string padding(width - width_of(cells[i]), ' ');
      lines[i] += "  " + (is_text ? cells[i] + padding : padding + cells[i]);
    }
  }
  for (std::string& line : lines) line.resize(line.find_last_not_of(' ') + 1);
  return fmt::format("\n{}{}\n{}\n", title, count < rows.size() ? fmt::format(", {} of {}", count, rows.size()) : "",
                     fmt::join(lines, "\n"));
}

std::string table_csv(const Report& rows) {
  std::vector<std::string> keys;
  for (const auto& [key, value] : rows[0].items()) keys.push_back(key);
  std::string text = fmt::format("{}\n", fmt::join(keys, ","));
  for (const Report& row : rows) {
    for (const std::string& key : keys) {
      const Report& value = row.contains(key) ? row[key] : Report();
      if (value.is_string()) text += csv_text(as_utf8(value));
      if (value.is_structured()) text += csv_text(encode(value));
      if ((value.is_number() && std::isfinite(value.get<double>())) || value.is_boolean()) text += encode(value);
      text += ',';
    }
    text.back() = '\n';
  }
  return text;
}

std::string page_of(const Report& data, std::initializer_list<const char*> scripts) {
  std::string code = read_page_asset("page.js");
  for (const char* name : scripts) code += read_page_asset(name);
  return fmt::format(
      R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; media-src 'self' file:">
<title>Sinew</title><style>{}</style><main></main>
<script type="application/json" id="data">{}</script><script>{}</script></html>
)",
      read_page_asset("page.css"), replace_all(encode(data), "<", "\\u003c"), code);
}

void save_tables(const Path& folder, const std::string& name, const Report& report) {
  std::map<std::string, Report> tables;
  const auto gather = [&](const Report& result, const Report& first_columns) {
    for (const auto& [key, value] : result.items()) {
      if (!value.is_array() || is_one_of(key, {"ranks", "warnings", "interval"})) continue;
      Report& table = tables[key];
      for (const Report& row : value) table.emplace_back(first_columns).update(row);
    }
  };
  const bool has_ranks = report.contains("ranks");
  gather(report, has_ranks ? Report{{"profile", nullptr}} : Report::object());
  for (const Report& rank : report.value("ranks", Report::array())) {
    gather(rank, {{"profile", rank["name"]}});
    Report& figures = tables["ranks"].emplace_back();
    for (const auto& [key, value] : rank.items()) {
      if (value.is_primitive()) figures[key] = value;
    }
  }
  make_folder(folder);
  write_file(folder / (name + ".json"), encode(report) + "\n");
  // Empty tables are written too, so that no file from an earlier run is left behind.
  for (const auto& [key, rows] : tables) {
    write_file(folder / fmt::format("{}-{}.csv", name, key), rows.empty() ? "" : table_csv(rows));
  }
}

}  // namespace sinew
