#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace sinew::models {

/// The denoising loop is unrolled, so its length has a limit.
constexpr int kMaxSteps = 100;

// The inputs that reach only the denoising. A model has the first three, and may have the others.
constexpr const char* kNoiseInput = "noise";
constexpr const char* kPrevious = "previous";  ///< The earlier chunk, normalised and padded like the noise.
constexpr const char* kPull = "pull";          ///< For each action and step, how hard it is pulled to that.
constexpr const char* kPinned = "pinned";      ///< A column of ids: 1 for an action that is the earlier chunk's.
constexpr const char* kStateInput = "state";
constexpr const char* kDenoisingInputs[] = {kNoiseInput, kPrevious, kPull, kPinned, kStateInput};

/// A transformer. Only the linears under its layers' path may run in a lower precision.
struct Part {
  std::string_view name;
  Index layers;
  Index width;
  std::string path;
};

struct Model {
  std::string_view name;
  /// From one image to its features. The cameras are its batch, so that each can be left out on its own.
  graph::Graph vision;
  /// Its first inputs are the noise and all cameras' features. Its output has the noise's shape: the normalised, padded
  /// actions.
  graph::Graph graph;
  Index cameras = 0;
  Index steps = 0;
  Index vocabulary = 0;
  std::vector<Part> parts;

  Dims noise_dims() const { return {graph.max_rows(graph.inputs[0]), graph.shape(graph.inputs[0]).cols}; }
};

}  // namespace sinew::models
