#pragma once

#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "formats/image/render.h"
#include "graph/graph.h"
#include "sinew/observation.h"

namespace sinew {

inline bool has_same_bytes(const Tensor& a, const Tensor& b) {
  return a.byte_size() == b.byte_size() && std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
}

/// One sample's values for a graph: its length variables, and its input tensors by name.
struct Feed {
  graph::Counts counts{};
  std::map<std::string, Tensor> tensors;
};

/// A camera's image, with the resizing that turns it into the model's patches.
struct CameraView {
  std::string camera;
  const Image* image = nullptr;  ///< The observation owns the image.
  ImagePlan plan;
  Feed feed;                    ///< The vision graph takes these inputs besides the patches.
  std::vector<float> rendered;  ///< These are the patches, if they were rendered ahead of the call.

  std::vector<float> patches() const { return rendered.empty() ? render_patches(*image, plan) : rendered; }
};

/// An observation as a model takes it. Absent cameras and prompt padding are left out. The result is the same, because
/// upstream masks them and counts positions without them.
struct ModelInputs {
  std::vector<CameraView> views;
  Feed feed;  ///< The main graph takes these inputs besides the noise and the image features.
};

}  // namespace sinew
