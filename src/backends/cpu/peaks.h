// What the hardware can do at most, on all of a pool's threads: the best of many short trials, within about a second.
#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "base/thread_pool.h"

namespace sinew::cpu {

/// Operations a second when the threads do nothing but the product's arithmetic on registers.
double measure_peak(const Product& product, ThreadPool& pool);

/// Bytes a second when they do nothing but read memory.
double measure_bandwidth(ThreadPool& pool);

}  // namespace sinew::cpu
