// Compares two results of `sinew eval` on the episodes that started from the same scene.
#pragma once

#include "inspect/tables.h"

namespace sinew::evaluation {

/// Tells whether the path is the folder of an evaluation, finished or not, or its results.json.
bool is_evaluation(const Path& path);

Report compare(const Path& baseline, const Path& candidate);

}  // namespace sinew::evaluation
