#pragma once

#include <pthread.h>

#include <span>
#include <vector>

#include "base/error.h"

namespace sinew {

/// Counts the physical cores that this process may use, given its CPU affinity and its cgroups' quotas.
int available_cores();

/// Returns the logical CPUs that this thread may run on.
std::vector<int> allowed_cpus();

/// Groups logical CPUs by their physical core, in a system whose /sys is under `root`.
std::vector<std::vector<int>> physical_cores(std::span<const int> cpus, const Path& root);

/// Keeps a thread on these CPUs, if the system allows it.
void pin_thread(pthread_t thread, std::span<const int> cpus);

/// Counts the cores for a process that may run on `cpus`, in a system whose /proc and /sys are under `root`.
int count_cores(std::span<const int> cpus, const Path& root);

/// Returns the total time for which these CPUs have been busy, in a system whose /proc is under `root`. That includes
/// the time which a hypervisor gave to other machines.
double busy_seconds(std::span<const int> cpus, const Path& root);

}  // namespace sinew
