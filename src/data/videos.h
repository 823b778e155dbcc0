#pragma once

#include <list>
#include <mutex>

#include "data/catalog.h"
#include "data/readers.h"

namespace sinew::data {

/// Keeps recently used videos open, because reading a long video's index takes longer than decoding a frame. It is
/// thread-safe.
class Videos {
 public:
  /// Returns the frame for a row, given its position in the episode and its timestamp.
  Image frame(const Path& file, const Clip& clip, Index row, double time, Decoder& decoder);

 private:
  Video take(const Path& file);
  void give_back(const Path& file, Video video);

  std::mutex mutex_;
  std::list<std::pair<Path, Video>> idle_;  ///< The most recently used video comes first.
  Index idle_frames_ = 0;
};

}  // namespace sinew::data
