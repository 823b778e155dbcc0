#pragma once

#include "cli/commands.h"
#include "cli/report.h"

namespace sinew::cli {

/// Prints and saves what dump::diff gave, and says whether the two agree.
bool report_diff(const Arguments& arguments, const Report& report, const std::string& title);

}  // namespace sinew::cli
