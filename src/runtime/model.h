#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace sinew {

/// The denoising loop is unrolled into the graph, so the number of its steps has a limit.
constexpr int kMaxSteps = 100;

// Code outside a model family fills these inputs. A graph declares only the ones that it needs.
constexpr const char* kNoiseInput = "noise";
constexpr const char* kStateInput = "state";
constexpr const char* kTokensInput = "tokens";
/// A loss takes the recorded actions here, normalised and padded.
constexpr const char* kActionsInput = "actions";
/// A loss that leaves some actions out takes a column here, with 1 for each action that counts.
constexpr const char* kCountedInput = "counted";
/// A flow-matching loss takes its time here.
constexpr const char* kTimeInput = "time";
/// Real-time chunking steers towards this earlier chunk, which is normalised and padded like the output.
constexpr const char* kPreviousChunkInput = "previous";
/// This input says, for each action and denoising step, how strongly it is steered towards the earlier chunk.
constexpr const char* kGuidanceInput = "pull";
/// This column of ids holds 1 for each action that is copied from the earlier chunk.
constexpr const char* kPinnedInput = "pinned";

/// A stack of layers within a model. Only the linear layers under its path may run in a lower precision.
struct Transformer {
  std::string_view name;
  Index layers;
  Index width;
  std::string path;
};

/// Tells what a length variable of the main graph counts. A device that needs fixed shapes picks its buckets by this.
enum class LengthVariable : std::uint8_t {
  cameras,
  image_tokens,  ///< Counts one image's tokens, and is also the vision graph's only variable.
  /// Counts the tokens of all images, which may differ in size. The vision graph's only variable counts one image's.
  all_image_tokens,
  prompt_tokens,
};

/// A vision graph, and the main graph that takes its outputs as the inputs that `features` names.
struct GraphPair {
  graph::Graph vision;
  graph::Graph main;
  std::vector<std::string> features;
};

/// A model as two graphs, with all that a runner must know to connect their inputs and to cut them into stages.
struct Model {
  std::string_view name;
  /// This graph turns one image into features, and its first input is the image's patches. The cameras form its batch,
  /// so that each one can be left out or reused separately. A model with no camera leaves it empty.
  graph::Graph vision;
  /// The only output of this graph is the chunk of normalised, padded actions.
  graph::Graph graph;
  /// For each output of the vision graph, this names the main graph's input that takes it, camera after camera.
  std::vector<std::string> feature_inputs;
  /// These inputs of the main graph may change on every call. What they do not reach forms the reusable prefix.
  std::vector<std::string> denoising_inputs;
  std::vector<LengthVariable> variables;

  Index cameras = 0;
  Index steps = 0;       ///< A model that does not denoise has no steps.
  Index vocabulary = 0;  ///< The embedding table has this many rows. A model that reads no prompt has none.
  std::vector<Transformer> transformers;

  bool reads_prompt() const { return vocabulary > 0; }
  Dims output_dims() const { return dims_of(graph.outputs[0]); }
  /// Returns {0, 0} for a model that takes no noise.
  Dims noise_dims() const {
    const graph::ValueId noise = graph.find(kNoiseInput);
    return noise == graph::kNone ? Dims{0, 0} : dims_of(noise);
  }

 private:
  Dims dims_of(graph::ValueId id) const { return {graph.max_rows(id), graph.shape(id).cols}; }
};

}  // namespace sinew
