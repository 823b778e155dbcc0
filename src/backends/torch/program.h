// What the engine asks of the torch module. Both compile this, the module with nothing but the standard library.
#pragma once

#include <string>
#include <vector>

#include "base/image_plan.h"
#include "graph/graph.h"

namespace sinew::aten {

/// A graph without its constants' numbers, which the module asks for one at a time.
struct Net {
  struct Value {
    graph::Shape shape;
    bool is_constant = false;
    DType stored = DType::f32;
    /// In training, its place among the tensors that PyTorch gives: the parameters, the noise and the time.
    int given = -1;
    /// In training, where activations may be dropped, and computed again.
    bool ends_layer = false;
    bool is_watched = false;
  };

  std::vector<Value> values;
  std::vector<graph::Node> nodes;
  std::vector<graph::ValueId> inputs;
  std::vector<graph::ValueId> outputs;
};

enum class Part : std::uint8_t { main, vision };

/// One set of fixed shapes. A call is padded to it.
struct Bucket {
  Index batch = 1;
  graph::Counts counts{};
  Index cameras = 0;
  graph::Counts vision_counts{};

  Index images() const { return batch * cameras; }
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

  /// Resizing takes memory by the pixel, so large batches lack the large canvases.
  bool is_offered(const Bucket& bucket) const { return bucket.images() * side * side <= 12'000'000; }
};

/// An image that fits every canvas, and what the host makes of it.
struct Probe {
  Index width = 0;
  Index height = 0;
  std::vector<std::uint8_t> pixels;
  ImagePlan plan;
  std::vector<float> patches;
};

/// A watched value or its gradient, as float32 on the host: a matrix of `rows` for each place in the batch.
struct Sight {
  Part part;
  graph::ValueId id;
  const float* values;
  Index rows;
  const char* dtype;
  bool is_gradient;
};

/// For a dump. Neither function throws. A program that has one is not captured.
struct Watcher {
  void* self = nullptr;
  bool (*is_on)(void* self) = nullptr;
  void (*see)(void* self, const Sight* sight) = nullptr;
};

struct Program {
  std::string device;
  std::string folder;  ///< Where the vendors' libraries lie.
  int threads = 0;
  Net main;
  std::vector<Bucket> buckets;

  // Only for a model. Its first input is the patches, and its output is main's input `features`.
  Net vision;
  graph::ValueId features = graph::kNone;
  Probe probe;
  std::vector<Canvas> canvases;
  Watcher watcher;
};

/// Dense host memory for each of a net's inputs. It is null for the patches and the features.
struct Feed {
  graph::Counts counts{};
  std::vector<const void*> inputs;
};

struct View {
  Feed feed;
  const void* pixels = nullptr;  ///< RGB bytes, or with no canvas the finished patches.
  Index width = 0;
  Index height = 0;
  ImagePlan plan;
};

struct Sample {
  Feed feed;
  std::vector<View> views;
  std::vector<void*> outputs;
};

constexpr Index kNoCanvas = -1;

struct Call {
  Index bucket = 0;
  Index canvas = kNoCanvas;
  std::vector<Sample> samples;
  bool is_plain = false;  ///< In training, whether to do without fused operators.
};

/// Follows the name of such a device, in the refusal of that precision.
constexpr const char* kLacksBf16 = " cannot compute in bf16; give --precision f16";

/// What a compiled program uses.
struct Status {
  std::string device;  ///< Its maker's name for it.
  std::string pytorch;
  Index threads = 0;
  Index buckets = 0;
  bool is_captured = false;
  bool resizes = true;  ///< If not, every call must be without a canvas.
  std::vector<std::string> fused;
  std::vector<std::string> dropped;
};

}  // namespace sinew::aten
