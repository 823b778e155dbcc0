#pragma once

#include <span>

#include "base/error.h"

namespace sinew {

/// The physical cores that this process may use, by its affinity and its cgroups' quotas.
int available_cores();

/// The same for a process that may run on `cpus`, in a system whose /proc and /sys lie under `root`.
int count_cores(std::span<const int> cpus, const Path& root);

}  // namespace sinew
