#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace sinew::models {

/// The denoising loop is unrolled, so its length has a limit.
constexpr int kMaxSteps = 100;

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
  /// Its first inputs are the noise and all cameras' features. If it reads the state, that input is called "state".
  /// Its output has the noise's shape: the normalised, padded actions.
  graph::Graph graph;
  Index cameras = 0;
  Index steps = 0;
  Index vocabulary = 0;
  std::vector<Part> parts;

  Dims noise_dims() const { return {graph.max_rows(graph.inputs[0]), graph.shape(graph.inputs[0]).cols}; }
};

}  // namespace sinew::models
