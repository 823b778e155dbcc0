// A result is JSON, and a table in it is a list of objects with the same keys. A key's ending gives its unit, so one
// function each makes text, CSV and a page of any result.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/error.h"

namespace sinew {

using Report = nlohmann::ordered_json;

/// Of the JSON that the commands of this folder write.
constexpr int kResultsVersion = 1;

/// What is not UTF-8 is replaced.
std::string encode(const Report& report);
Report largest_first(const Report& rows, const std::string& key);

/// With no character that a terminal would obey.
std::string printable(std::string_view text);
std::string cell_text(std::string_view key, const Report& value);
/// Those columns, or all, of the first rows, under a title. Nothing if there is no row.
std::string table_text(std::string_view title, const Report& rows, std::size_t most,
                       std::vector<std::string> keys = {});
std::string table_csv(const Report& rows);

/// One file that needs nothing else. The scripts are named as in page/, and find the data in `DATA`.
std::string page_of(const Report& data, std::initializer_list<const char*> scripts);

/// Writes `name`.json, and a CSV file for each table of the report. The rows of a list "ranks" are joined.
void save_tables(const Path& folder, const std::string& name, const Report& report);

}  // namespace sinew
