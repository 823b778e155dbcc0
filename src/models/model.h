#pragma once

#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace sinew::models {

/// The denoising loop is unrolled, so its length has a limit.
constexpr int kMaxSteps = 100;

/// A transformer's size, for people to read.
struct Part {
  std::string_view name;
  Index layers;
  Index width;
};

/// The graph's first input is the noise. Its output has the same shape: the normalised, padded actions.
struct Model {
  std::string_view name;
  graph::Graph graph;
  Index steps = 0;
  Index vocabulary = 0;
  std::vector<Part> parts;

  Dims noise_dims() const { return {graph.max_rows(graph.inputs[0]), graph.shape(graph.inputs[0]).cols}; }
};

}  // namespace sinew::models
