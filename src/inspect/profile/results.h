// The results of `sinew analyze` and `sinew compare`, as docs/profiling.md describes their keys.
#pragma once

#include "inspect/profile/analysis.h"
#include "inspect/tables.h"

namespace sinew::profile {

Report summarise(std::span<const Analysis> ranks);
/// For each rank, what only the page shows.
Report pictures_of(std::span<const Analysis> ranks);

/// For one step of one rank on average, with the largest loss first.
Report compare(std::span<const Analysis> baseline, std::span<const Analysis> profile, const Reporter& reporter);

constexpr std::array<const char*, kParts> kPartNames = {"computing",     "communication", "copies",         "fills",
                                                        "runtime calls", "data loader",   "host operators", "other"};

/// To the nanosecond.
inline double microseconds(double nanoseconds) { return std::round(nanoseconds) / 1e3; }

}  // namespace sinew::profile
