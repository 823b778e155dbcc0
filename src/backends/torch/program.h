// These types describe the engine's requests to the torch module. The module compiles this header too, so it may use
// only the standard library.
#pragma once

#include <string>
#include <vector>

#include "base/image_plan.h"
#include "graph/graph.h"
#include "runtime/bucket.h"
#include "runtime/kernel_timing.h"

namespace sinew::aten {

/// A graph without the values of its constants. The module asks for those one at a time.
struct Net {
  struct Value {
    graph::Shape shape;
    bool is_constant = false;
    DType stored = DType::f32;
    /// In training, PyTorch gives the parameters, the noise and the time. `given` is the value's index among them.
    int given = -1;
    /// In training, the activations before this value may be dropped and recomputed.
    bool ends_layer = false;
    bool is_watched = false;
  };

  std::vector<Value> values;
  std::vector<graph::Node> nodes;
  std::vector<graph::ValueId> inputs;
  std::vector<graph::ValueId> outputs;

  const graph::Shape& input_shape(std::size_t index) const { return values[inputs[index]].shape; }
  const graph::Shape& output_shape(std::size_t index) const { return values[outputs[index]].shape; }
};

/// Fixed shapes for resizing: an image lies in the corner of a square, and so does each step's result.
struct Canvas {
  struct Step {
    Arithmetic arithmetic = Arithmetic::floats;
    Index side = 0;
    Index taps = 0;
  };

  Index side = 0;
  std::vector<Step> steps;

  /// Resizing takes memory by the pixel, so a large batch is not offered the large canvases.
  bool is_offered(const Bucket& bucket) const { return !bucket.is_rare && bucket.images() * side * side <= 12'000'000; }
};

/// A test image that fits every canvas, with the patches that the host computes from it.
struct Probe {
  Index width = 0;
  Index height = 0;
  std::vector<std::uint8_t> pixels;
  ImagePlan plan;
  std::vector<float> patches;
};

/// A watched value or its gradient, as float32 on the host: a matrix of `rows` for each place in the batch.
struct WatchedValue {
  ModelGraph part;
  graph::ValueId id;
  const float* values;
  Index rows;
  const char* dtype;
  bool is_gradient;
};

/// Receives values for a dump. Neither function throws. A program that has a watcher is not captured.
struct Watcher {
  void* self = nullptr;
  bool (*is_on)(void* self) = nullptr;
  void (*record)(void* self, const WatchedValue* watched) = nullptr;
};

struct Program {
  std::string device;
  std::string folder;  ///< The vendors' libraries are in this folder.
  int threads = 0;
  Net main;
  std::vector<Bucket> buckets;

  // Only a model sets the members below. The vision net takes the patches as its first input, and its outputs feed the
  // main net's `features`.
  Net vision;
  std::vector<graph::ValueId> features;
  Probe probe;
  std::vector<Canvas> canvases;
  Watcher watcher;
  /// The vision net's buckets have a batch of 1, and as many cameras as they encode images.
  std::vector<Bucket> image_buckets;
  /// The device keeps the features of this many images, each in a slot, from call to call.
  Index slots = 0;
  std::vector<KernelTiming> timings;
};

/// Dense host memory for each of a net's inputs. It is null for the patches and the features.
struct InputPointers {
  graph::Counts counts{};
  std::vector<const void*> inputs;
};

struct View {
  InputPointers feed;
  const void* pixels = nullptr;  ///< The pixels are RGB bytes, or finished patches if the call has no canvas.
  Index width = 0;
  Index height = 0;
  ImagePlan plan;
  Index slot = 0;
  bool is_encoded = false;  ///< If the slot has this image's features already, only `feed.counts` is read.
};

struct Sample {
  InputPointers feed;
  std::vector<View> views;
  std::vector<void*> outputs;
};

constexpr Index kNoCanvas = -1;

struct Call {
  Index bucket = 0;
  Index canvas = kNoCanvas;
  std::vector<Sample> samples;
  Index image_bucket = 0;        ///< This bucket holds the images that are not yet encoded, if there are any.
  bool is_plain = false;         ///< Training sets this to switch the fused operators off.
  graph::Counts least_counts{};  ///< Training pads its batch to at least these counts.
};

/// If a device lacks bf16, the module's error message is the device's name followed by this text.
constexpr const char* kLacksBf16 = " cannot compute in bf16; give --precision f16";

/// Reports the device and the optimisations that a compiled program uses.
struct Status {
  std::string device;  ///< The manufacturer gives the device this name.
  std::string pytorch;
  Index threads = 0;
  Index buckets = 0;
  bool is_captured = false;
  bool resizes = true;  ///< If the device cannot resize images, no call may have a canvas.
  bool rounds_float32 = false;
  std::vector<std::string> fused;
  std::vector<std::string> dropped;
  std::vector<KernelTiming> timings;  ///< These include the earlier ones of this kind of device.
};

}  // namespace sinew::aten
