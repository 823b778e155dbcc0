#pragma once

#include "data/frames.h"
#include "data/stills.h"
#include "data/videos.h"

namespace sinew::data {

using Chunk = std::vector<std::vector<double>>;

/// A LeRobot dataset, read in place. A frame is found by its index, never by its time. Thread-safe.
class Dataset {
 public:
  /// Checks every row, and each video's index.
  Dataset(Catalog catalog, Selection selection, const Reporter& reporter);

  const Catalog& catalog() const { return catalog_; }
  const Selection& selection() const { return selection_; }
  const Frames& frames() const { return frames_; }
  const Findings& findings() const { return findings_; }
  /// Warns of the findings, and refuses if any is an error. Nothing below is of use before that.
  void require_sound(const Reporter& reporter) const;

  /// Such as "episode 3 frame 17".
  std::string name_of(Index frame) const;
  /// Its images have the dataset's names.
  Observation observation(Index frame, Decoder& decoder) const;
  Observation observation_without_images(Index frame) const;
  /// From this frame on. Past the episode's end, its last action repeats.
  Chunk actions(Index frame, Index horizon) const;

 private:
  Catalog catalog_;
  Selection selection_;
  Findings findings_;
  Frames frames_;
  mutable Videos videos_;
  mutable Stills stills_;
};

/// A dataset is never changed.
void check_outside(const Path& dataset, const Path& output);

/// Such as "0-3,7".
std::string as_ranges(const std::set<Index>& numbers);

}  // namespace sinew::data
