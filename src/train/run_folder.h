#pragma once

#include "formats/safetensors.h"
#include "train/history.h"
#include "train/job.h"
#include "train/layout.h"
#include "train/learner.h"

namespace sinew::train {

/// A saved step, and its loss on the validation episodes.
struct Validated {
  Index step = 0;
  double loss = 0;
};

/// Records how far a run has come. With the seed, it determines the random numbers and the order of the data.
struct Position {
  Index step = 0;
  Index batch_size = 0;
  Index total_batch = 0;
  double first_loss = 0;
  double last_loss = 0;
  std::optional<Validated> latest;
  std::optional<Validated> best;
  History history;
};

/// A run's output, in LeRobot's layout. A step's folder gets its name only once it is whole.
class RunFolder {
 public:
  /// Refuses a folder that another run is using, or that holds a run with other settings.
  RunFolder(const Job& job, const Learner& learner);

  /// Returns the position of the newest checkpoint, if there is one.
  const std::optional<Position>& saved() const { return saved_; }
  /// Returns a tensor of the saved state by its kind and name, such as "exp_avg/action_in_proj.weight". Fails if it is
  /// missing.
  Tensor saved_tensor(const std::string& key, const Dims& dims);

  /// Saves a checkpoint. Every rank must call it with the state that it owns. Only the newest checkpoint keeps its
  /// state.
  void save(const Position& position, const TensorMap& state);
  /// Replaces the newest checkpoint's curves, to add what was measured after it was saved.
  void update_history(const Position& position) const;
  Path policy_folder(Index step) const;
  void warn_if_no_room(const TensorMap& parameters) const;

 private:
  Path step_folder(Index step) const { return train::step_folder(job_.settings.output, step); }
  void read_position(Index step);
  void finish(const Path& partial, const Position& position) const;
  /// Points the links at the newest and the best checkpoint, and deletes what is no longer kept.
  void tidy(const Position& position) const;

  const Job& job_;
  const Learner& learner_;
  Path checkpoints_;
  nlohmann::json identity_;
  std::optional<File> lock_;
  std::optional<Position> saved_;
  Index saved_shards_ = 0;
  TensorMap saved_state_;
};

}  // namespace sinew::train
