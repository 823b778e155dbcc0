#pragma once

#include <string>

#include "base/error.h"
#include "base/memory.h"
#include "base/reporter.h"

namespace sinew::cpu {

/// Packed weights on disk, a file for each entry, named by a hash of all that it was made from. Trouble with the
/// folder costs time, and never the result: it is one warning of each kind.
class WeightCache {
 public:
  /// Makes the folder. With an empty path, nothing is cached.
  WeightCache(Path folder, Reporter reporter);

  bool is_on() const { return !folder_.empty(); }

  /// Whether `entry` now holds the `bytes` that were stored under `key`. If not, it is as it was.
  bool load(const std::string& key, const Buffer& entry, Index bytes);
  void store(const std::string& key, const Buffer& entry, Index bytes);

 private:
  Path file_of(const std::string& key) const;

  Path folder_;
  Reporter reporter_;
  bool found_damage_ = false;
  bool cannot_write_ = false;
};

}  // namespace sinew::cpu
