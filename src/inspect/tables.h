// A result is JSON, and each table in it is a list of objects with the same keys. A key's suffix gives its unit, so the
// same functions can render any result as text, CSV or HTML.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/error.h"

namespace sinew {

using Report = nlohmann::ordered_json;

/// This is the version of the JSON that the inspection commands write.
constexpr int kResultsVersion = 1;

/// Serialises a report, and replaces bytes that are not valid UTF-8.
std::string encode(const Report& report);
/// Sorts by the size of a value, whatever its sign.
Report largest_first(const Report& rows, const std::string& key);

std::string cell_text(std::string_view key, const Report& value);
/// Renders the first rows under a title, with the columns in `keys` or else all. Returns "" if there are no rows.
std::string table_text(std::string_view title, const Report& rows, std::size_t max_rows,
                       std::vector<std::string> keys = {});
std::string table_csv(const Report& rows);

/// Builds a self-contained HTML page. `scripts` names files in page/, which find the data in `DATA`.
std::string page_of(const Report& data, std::initializer_list<const char*> scripts);

/// Writes `name`.json, and a CSV file for each table of the report. The rows of a list "ranks" are joined.
void save_tables(const Path& folder, const std::string& name, const Report& report);

}  // namespace sinew
