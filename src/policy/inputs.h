#pragma once

#include "formats/tokenizer/tokenizer.h"
#include "graph/backend.h"
#include "policy/processing.h"

namespace sinew {

/// What a graph takes for one sample.
struct Feed {
  graph::Counts counts{};
  std::vector<Tensor> tensors;
};

/// A camera's image as the model sees it: [3, height, width], where black is -1 and white 1.
struct View {
  std::string camera;
  Index width = 0;
  Index height = 0;
  std::vector<float> values;
  Feed feed;  ///< For the vision graph.
};

/// An observation as the model takes it. Absent cameras and prompt padding are left out: the model masks them,
/// and positions count only what is not masked, so the result is the same.
struct Inputs {
  Frame frame;
  std::vector<View> views;
  Tokens tokens;
  Feed feed;                                ///< The prefix's inputs after the features.
  std::map<std::string, Tensor> denoising;  ///< By name. All but the noise.
  std::vector<std::string> warnings;
};

/// The part of preparing an observation that depends on the model.
class Feeder {
 public:
  virtual ~Feeder() = default;
  virtual View view(const Image& image, const Camera& camera) const = 0;
  /// From the frame and the views to the tokens and the feeds.
  virtual void feed(const Tokenizer& tokenizer, Inputs& inputs) const = 0;
};

struct Checkpoint;

/// Refuses an observation that does not fit the checkpoint. With no tokenizer, it stops at the frame and the views.
Inputs prepare_inputs(const Checkpoint& checkpoint, const Observation& observation,
                      const Continuation& continuation = {});

View view_of(const Image& image);
Tensor id_column(const std::vector<std::int32_t>& ids);
Tensor padded_row(const std::vector<double>& values, Index size);

}  // namespace sinew
