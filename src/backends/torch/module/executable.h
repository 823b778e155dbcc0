#pragma once

#include "backends/torch/module/constants.h"
#include "backends/torch/module/operators.h"
#include "backends/torch/module/tape.h"

namespace sinew::aten {

/// A program compiled for a device. A call uploads its inputs, runs up to three stages, and downloads the results. The
/// first stage resizes the images that have changed, the second encodes them into their slots, and the third runs the
/// main net. The stages are captured separately, so that the number of captured graphs is the sum of their variants,
/// not the product.
class Executable {
 public:
  Executable(Program program, const Engine& engine);

  void run(const Call& call, const Engine& engine);
  Status status() const;

 private:
  struct Stage {
    Tape tape;
    Index start = 0;  ///< The offset of this stage's inputs in the upload buffer.
    bool is_rare = false;
    Replay replay;

    Index end() const { return start + tape.upload_bytes(); }
    void run() const { replay.run ? replay.run() : tape.run(); }
  };

  /// Stages to run in order, each with the call that fills its inputs.
  using Steps = std::vector<std::pair<const Stage*, const Call*>>;

  /// The key is a number of images, a canvas, and whether the bucket is rare.
  using ResizerKey = std::array<Index, 3>;

  static ResizerKey key_of(const Bucket& bucket, Index canvas) {
    return {bucket.images(), canvas, bucket.is_rare ? 1 : 0};
  }

  /// Returns each output's offset in the results, followed by their total size.
  Dims output_starts(const Bucket& bucket) const;
  void allocate();
  void write_network(const Bucket& bucket, Constants& constants);
  void write_encoder(const Bucket& bucket, Constants& constants);
  void write_resizers();
  void place_uploads();
  /// Uploads the stages' inputs and starts the stages, without waiting for the device.
  void launch(const Steps& steps);
  void join(const std::vector<const Stage*>& stages);
  void download(Index bucket);
  std::string fallback_warning(const char* what, const std::exception& error, const char* instead) const;
  void report_warnings(const Engine& engine);

  // The next functions are defined in start_up.cpp.
  void start_up(const Engine& engine);
  /// Returns the encoders and networks that are prepared in advance.
  std::vector<Stage*> usual_stages();
  /// Fills the buffers that a stage reads or writes with the same numbers each time.
  void prepare_trial();
  /// Runs one of the usual stages on its trial inputs and returns the results.
  at::Tensor try_stage(const Stage& stage);
  Tensors try_stages_eagerly(const Engine& engine);
  /// Whether every canvas turns the probe image into the same patches as the host does.
  bool resizes_rightly();
  void capture(std::vector<Stage*> stages, const Engine& engine);
  void capture_model(const Tensors& eager_results, const Engine& engine);
  void capture_resizing(const Engine& engine);
  void check_joining();

  Program program_;
  Device device_;
  Operators operators_;
  at::Tensor patches_;
  /// Each output of the vision net has a table of [slots + 1, rows, columns]. The last slot takes the results of a
  /// bucket's unused positions.
  Tensors features_;
  at::Tensor uploads_, host_uploads_;
  at::Tensor results_, host_results_;
  std::vector<Stage> networks_;  ///< Each bucket has one stage.
  std::vector<Stage> encoders_;  ///< Each image bucket has one stage.
  std::map<ResizerKey, Stage> resizers_;
  std::map<std::vector<const Stage*>, Replay> joined_;
  std::vector<std::string> warnings_;
  bool is_captured_ = false;
  bool resizes_ = true;
  bool rounds_float32_ = false;
};

}  // namespace sinew::aten
