#pragma once

#include <deque>

#include "data/dataset.h"

namespace sinew::data {

/// Several datasets of one robot, whose frames are numbered one dataset after another.
class Mixture {
 public:
  struct Place {
    const Dataset& dataset;
    Index frame;
  };

  /// Only the frames from which this many remain in their episode are numbered, so that no chunk needs padding. Of
  /// those, every `stride`th frame is taken, counting from the start of each episode.
  explicit Mixture(Index whole_chunk = 1, Index stride = 1) : whole_chunk_(whole_chunk), stride_(stride) {}

  /// Refuses a dataset whose sizes differ from the first one's. A `weight` is given for all datasets or for none.
  void add(Catalog catalog, Selection selection, std::optional<double> weight, const Reporter& reporter);

  /// The first dataset gives the names and the sizes.
  const Dataset& first() const { return datasets_.front(); }
  std::vector<const Dataset*> datasets() const;
  Index frames() const { return starts_.back(); }
  Index episodes() const;

  Place locate(Index frame) const;
  /// Names the dataset too, if there are several.
  std::string name_of(Index frame) const;
  /// Returns the frame at a position of the endless stream, which is shuffled if there is a seed. Each dataset gets
  /// its weight's share of every epoch, or else each frame occurs once in it.
  Index frame_at(Index position, std::optional<std::uint64_t> seed) const;

 private:
  Index whole_chunk_;
  Index stride_;
  std::deque<Dataset> datasets_;
  /// For each dataset, this counts the numbered frames before each episode.
  std::vector<std::vector<Index>> episode_starts_;
  std::vector<Index> starts_ = {0};
  std::vector<double> weights_;
};

}  // namespace sinew::data
