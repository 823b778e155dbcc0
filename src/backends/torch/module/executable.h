#pragma once

#include "backends/torch/module/constants.h"
#include "backends/torch/module/operators.h"
#include "backends/torch/module/tape.h"

namespace sinew::aten {

/// A program on a device. A call is one upload, the images' tape for its canvas, the network's tape for its bucket,
/// and one download. The two tapes are captured apart, so that canvases and buckets add up and do not multiply.
class Executable {
 public:
  Executable(Program program, const Engine& engine);

  void run(const Call& call, const Engine& engine);
  Status status() const;

 private:
  struct Stage {
    Tape tape;
    Index start = 0;  ///< Of its uploads.
    Replay replay;

    Index end() const { return start + tape.upload_bytes(); }
    void run() const { replay ? replay() : tape.run(); }
  };

  /// A bucket's batch and cameras, and a canvas.
  using ImagesKey = std::array<Index, 3>;

  /// Where each output starts in the results, and where they end.
  Dims output_starts(const Bucket& bucket) const;
  void write_network(const Bucket& bucket, Tape& tape, Constants& constants);
  void write_images();
  void place_uploads();
  void launch(const Call& call, const Stage* images);

  // In start_up.cpp.
  void start_up(const Engine& engine);
  /// What a bucket gives for its trial.
  at::Tensor try_network(Index bucket);
  Tensors try_networks_eagerly(const Engine& engine);
  /// Whether each canvas gives the host's patches for the probe.
  bool resizes_rightly();
  void capture(const Tensors& eager_results, const Engine& engine);

  Program program_;
  Device device_;
  Operators operators_;
  at::Tensor patches_;
  at::Tensor uploads_, host_uploads_;
  at::Tensor results_, host_results_;
  std::vector<Stage> networks_;  ///< By bucket.
  std::map<ImagesKey, Stage> images_;
  bool is_captured_ = false;
  bool resizes_ = true;
};

}  // namespace sinew::aten
