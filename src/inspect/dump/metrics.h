#pragma once

#include "base/thread_pool.h"
#include "inspect/dump/dump.h"

namespace sinew::dump {

/// How one tensor differs from the expected one. NaN is what cannot be known.
struct Metrics {
  /// The length of the difference, and that of the expected tensor. From statistics, the first is an estimate.
  double distance = 0;
  double length = 0;
  /// Whether NaN and infinity stand in the same places. Those places count as zeros.
  bool agrees_on_finite = true;
  Index nans = 0;  ///< These two are the actual tensor's.
  Index infinities = 0;

  // Only from whole tensors, and as msprobe defines them.
  double cosine = NAN;
  double max_absolute = NAN;
  double max_relative = NAN;
  double within_thousandth = NAN;
  double within_five_thousandths = NAN;
};

Metrics compare_statistics(const Slot& expected, const Slot& actual);
/// Each is a .npy or a .pt file of `count` values. They are mapped, so at most those two are in memory.
Metrics compare_files(const Path& expected, const Path& actual, Index count, ThreadPool& pool);

}  // namespace sinew::dump
