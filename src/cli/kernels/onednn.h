// The library that Sinew's kernels are measured against. It runs on the same threads.
#pragma once

#include <functional>
#include <string>

#include "base/thread_pool.h"
#include "cli/kernels/shapes.h"

namespace sinew::cli {

/// Empty if this build has none.
std::string onednn_version();

/// Runs the shape on so many sets of weights, which oneDNN has packed as it likes. Its operands are already in the
/// precision, and it applies no gate. Empty if oneDNN cannot do that on this CPU.
std::function<void()> onednn_trial(const KernelShape& shape, graph::Precision precision, Index copies,
                                   ThreadPool& pool);

}  // namespace sinew::cli
