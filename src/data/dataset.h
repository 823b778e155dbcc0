#pragma once

#include "data/frames.h"
#include "data/stills.h"
#include "data/videos.h"

namespace sinew::data {

using Chunk = std::vector<std::vector<double>>;

/// A LeRobot dataset, read in place. It is thread-safe.
class Dataset {
 public:
  /// Checks every row, and each video's index.
  Dataset(Catalog catalog, Selection selection, const Reporter& reporter);

  const Catalog& catalog() const { return catalog_; }
  const Selection& selection() const { return selection_; }
  const Frames& frames() const { return frames_; }
  const Findings& findings() const { return findings_; }
  /// Throws Error if the checks found an error, and otherwise reports their warnings. Call it before reading any frame.
  void require_sound(const Reporter& reporter, bool can_skip_episodes = true) const;

  /// Returns a name such as "episode 3 frame 17".
  std::string name_of(Index frame) const;
  /// Returns a frame's observation, with the images under the dataset's camera names.
  Observation observation(Index frame, Decoder& decoder) const;
  Observation observation_without_images(Index frame) const;
  /// Returns the action chunk that starts at this frame. Past the episode's end, the last action repeats.
  Chunk actions(Index frame, Index horizon) const;
  /// Counts the frames from this one to the end of its episode.
  Index frames_left(Index frame) const { return frames_.start_of(frames_.episode_of(frame) + 1) - frame; }
  /// Returns a hash that tells this dataset's samples from another's, wherever its folder is.
  std::string digest() const;

 private:
  Catalog catalog_;
  Selection selection_;
  Findings findings_;
  Frames frames_;
  mutable Videos videos_;
  mutable Stills stills_;
};

/// Throws Error if `output` is inside the dataset, which Sinew never modifies.
void check_outside(const Path& dataset, const Path& output);

/// Formats numbers as ranges, such as "0-3,7".
std::string as_ranges(const std::set<Index>& numbers);

}  // namespace sinew::data
