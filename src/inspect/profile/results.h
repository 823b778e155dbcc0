// Builds the results of `sinew analyze` and `sinew compare`. docs/profiling.md describes their keys.
#pragma once

#include "inspect/profile/analysis.h"
#include "inspect/tables.h"

namespace sinew::profile {

Report summarise(std::span<const Analysis> ranks);
/// Returns each rank's timeline and memory curve, which only the HTML page shows.
Report pictures_of(std::span<const Analysis> ranks);

/// Compares the average step of the two sides. Each table starts with the largest change.
Report compare(std::span<const Analysis> baseline, std::span<const Analysis> profile, const Reporter& reporter);

constexpr std::array<const char*, kStepParts> kStepPartNames = {
    "computing", "communication", "copies", "fills", "runtime calls", "data loader", "host operators", "other"};

/// Converts to microseconds, rounded to the nearest nanosecond.
inline double microseconds(double nanoseconds) { return std::round(nanoseconds) / 1e3; }

}  // namespace sinew::profile
