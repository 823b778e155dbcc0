// A run's identity holds what tells it from other runs, so that it is never resumed with different settings by mistake.
#pragma once

#include <nlohmann/json.hpp>

#include "train/job.h"

namespace sinew::train {

nlohmann::json identity_of(const Job& job);

/// Returns a text that changes whenever validation losses stop being comparable.
std::string validation_identity(const Job& job);

/// Refuses a difference from the `stored` identity, or only warns of it if --allow-changes permits it.
void check_identity(const nlohmann::json& own, const Json& stored, const Job& job);

}  // namespace sinew::train
