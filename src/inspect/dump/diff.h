#pragma once

#include "base/reporter.h"
#include "inspect/tables.h"

namespace sinew::dump {

/// Compares two dumps, or two trees of steps and ranks. docs/porting.md has the keys, and the rule that finds the first
/// divergence. A `tolerance` takes the place of the one that their precision suggests.
Report diff(const Path& expected, const Path& actual, std::optional<double> tolerance, const Reporter& reporter);

}  // namespace sinew::dump
