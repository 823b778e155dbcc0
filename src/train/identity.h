// What tells one run from another, so that a run goes on only as itself.
#pragma once

#include <nlohmann/json.hpp>

#include "train/job.h"

namespace sinew::train {

nlohmann::json identity_of(const Job& job);

/// Refuses a difference from what was `stored`, or warns of one that the job may have.
void check_identity(const nlohmann::json& own, const Json& stored, const Job& job);

}  // namespace sinew::train
