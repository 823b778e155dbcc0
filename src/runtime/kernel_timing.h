// The torch back end's module compiles this header too, so it may use only the standard library.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace sinew {

/// The times of the kernels that can do one job, on one kind of device.
struct KernelTiming {
  std::string device;  ///< This names the device and the version of PyTorch.
  std::string operation;
  std::string shapes;
  std::vector<std::string> kernels;
  std::vector<double> microseconds;

  std::size_t fastest() const { return std::ranges::min_element(microseconds) - microseconds.begin(); }
  bool operator==(const KernelTiming&) const = default;
};

}  // namespace sinew
