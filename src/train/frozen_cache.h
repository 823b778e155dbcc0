#pragma once

#include <mutex>
#include <unordered_map>

#include "base/memory.h"
#include "train/frozen_cut.h"
#include "train/frozen_tower.h"

namespace sinew::train {

/// Computes the frozen part of a loss once for each frame, and keeps its results in a scratch file.
class FrozenCache {
 public:
  /// The cut must outlive the cache. Frames that do not fit into `budget` bytes are computed each time.
  FrozenCache(const FrozenCut& cut, const Job& job, const Learner& learner, Index budget);

  /// Returns the example with the frozen part's results, if those are stored. Several threads may call it at once.
  std::optional<Example> find(const Draw& draw) const;
  /// Replaces the example's images by the frozen part's results, unless it has those already.
  void complete(Example& example, bool uses_fused_operators);

  Index stored_frames() const;
  Index stored_bytes() const { return end_; }

 private:
  struct Result {
    Buffer buffer;
    Tensor tensor;  ///< This views the buffer.
  };

  struct Entry {
    Index offset;
    std::vector<Size> image_sizes;
  };

  std::vector<Result> allocate(const graph::Counts& counts) const;
  void attach(const std::vector<Result>& results, Example& example) const;
  void store(Index key, const std::vector<Size>& image_sizes, const std::vector<Result>& results);

  const FrozenCut& cut_;
  const Job& job_;
  const Learner& learner_;
  std::optional<FrozenTower> tower_;
  graph::Graph no_vision_;
  std::unique_ptr<Loss> program_;
  std::unique_ptr<File> file_;
  Index budget_;
  Index end_ = 0;
  mutable std::mutex mutex_;
  std::unordered_map<Index, Entry> entries_;
};

}  // namespace sinew::train
