#pragma once

#include "cli/support/report.h"
#include "inspect/dump/diff.h"

namespace sinew::cli {

/// Prints the result of dump::diff, and saves it if `folder` is not empty. Returns whether the two dumps agree.
bool report_diff(const dump::Diff& diff, const std::string& title, const std::string& folder, bool as_json);

}  // namespace sinew::cli
