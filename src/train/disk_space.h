// Shares the disk between a run's checkpoints and its cache of frozen parts.
#pragma once

#include "train/job.h"

namespace sinew::train {

/// Estimates the space for the checkpoints that a run saves after the step `done`.
double bytes_of_checkpoints(const Job& job, const TensorMap& parameters, Index done);

/// Returns the bytes that the cache may take on this host. It leaves room for the checkpoints.
double bytes_for_cache(const Job& job, const TensorMap& parameters);

}  // namespace sinew::train
