#pragma once

#include "base/reporter.h"
#include "inspect/dump/rows.h"

namespace sinew::dump {

struct Diff {
  Report summary;  ///< This is the whole result except its last key, "tensors".
  Rows tensors;
  Index worst = 0;  ///< This row has the largest error.
  Index focus = 0;  ///< The runs diverge or begin to drift at this row. If they agree, it is the worst one.
};

/// Compares two dumps, or two trees of dumps by step and rank. docs/porting.md describes the result and how the first
/// divergence is found. `tolerance` overrides the default for the dumps' precision.
Diff diff(const Path& expected, const Path& actual, std::optional<double> tolerance, const Reporter& reporter);

}  // namespace sinew::dump
