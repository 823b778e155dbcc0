// Remembers the times of rival kernels in the user's cache folder. A later start then skips the timing, and makes the
// same choices, so it gives the same actions to the last bit.
#pragma once

#include "base/reporter.h"
#include "runtime/kernel_timing.h"

namespace sinew::aten {

/// Neither function fails. If the file cannot be read or written, they warn, and the kernels are timed again.
std::vector<KernelTiming> read_timings(const Reporter& reporter);
/// Adds the timings to those in the file, and replaces any of the same job.
void add_timings(const std::vector<KernelTiming>& timings, const Reporter& reporter);

}  // namespace sinew::aten
