#pragma once

#include "backends/torch/module/constants.h"
#include "backends/torch/module/operators.h"
#include "backends/torch/module/tape.h"

namespace sinew::aten {

/// A program compiled for a device. A call uploads its inputs, runs the image tape for its canvas and the network tape
/// for its bucket, and downloads the results. The two tapes are captured separately, so that the number of captured
/// graphs is the sum of canvases and buckets, not their product.
class Executable {
 public:
  Executable(Program program, const Engine& engine);

  void run(const Call& call, const Engine& engine);
  Status status() const;

 private:
  struct Stage {
    Tape tape;
    Index start = 0;  ///< The offset of this stage's inputs in the upload buffer.
    Replay replay;

    Index end() const { return start + tape.upload_bytes(); }
    void run() const { replay ? replay() : tape.run(); }
  };

  /// The key is a bucket's batch size, its number of cameras, a canvas, and whether the bucket is rare.
  using ImagesKey = std::array<Index, 4>;

  static ImagesKey key_of(const Bucket& bucket, Index canvas) {
    return {bucket.batch, bucket.cameras, canvas, bucket.is_rare ? 1 : 0};
  }

  /// Returns each output's offset in the results, followed by their total size.
  Dims output_starts(const Bucket& bucket) const;
  void write_network(const Bucket& bucket, Tape& tape, Constants& constants);
  void write_images();
  void place_uploads();
  void launch(const Call& call, const Stage* images);

  // The next functions are defined in start_up.cpp.
  void start_up(const Engine& engine);
  /// Runs a bucket on its trial inputs and returns the results.
  at::Tensor try_network(Index bucket);
  Tensors try_networks_eagerly(const Engine& engine);
  /// Whether every canvas turns the probe image into the same patches as the host does.
  bool resizes_rightly();
  void capture(std::vector<Stage*> stages, const Engine& engine);
  void capture_networks(const Tensors& eager_results, const Engine& engine);
  void capture_resizing(const Engine& engine);

  Program program_;
  Device device_;
  Operators operators_;
  at::Tensor patches_;
  at::Tensor uploads_, host_uploads_;
  at::Tensor results_, host_results_;
  std::vector<Stage> networks_;  ///< Each bucket has one stage.
  std::map<ImagesKey, Stage> images_;
  bool is_captured_ = false;
  bool resizes_ = true;
  bool rounds_float32_ = false;
};

}  // namespace sinew::aten
