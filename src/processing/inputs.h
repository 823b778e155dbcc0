#pragma once

#include "formats/image/resize.h"
#include "formats/tokenizer/tokenizer.h"
#include "processing/processing.h"
#include "runtime/model_inputs.h"

namespace sinew {

/// An observation after its preprocessing.
struct Inputs : ModelInputs {
  Frame frame;
  Tokens tokens;
  std::vector<std::string> warnings;

  // The guards inspect the members below, and the frame's outliers.
  std::optional<std::string> given_prompt;  ///< This is unset if the model reads no prompt.
  std::vector<double> given_state;
  std::vector<Outlier> remaining_outliers;
  /// The robot executes these actions of its previous chunk while this one is computed.
  std::vector<float> committed_actions;
};

/// The part of preparing an observation that depends on the model family.
class InputBuilder {
 public:
  virtual ~InputBuilder() = default;
  /// Tells how an image of this size is resized for the model.
  virtual ImagePlan plan(Size size, const Camera& camera) const = 0;
  /// Fills in the tokens and the graphs' inputs, from the frame and the camera views. The tokenizer is null only for a
  /// model that reads no prompt.
  virtual void feed(const Tokenizer* tokenizer, Inputs& inputs) const = 0;
  /// Returns the likely values of the model's length variable that counts cameras or image tokens.
  virtual std::vector<Index> usual_image_counts(const Processing& processing) const = 0;
};

struct PolicyDefinition;

/// Refuses an observation that does not fit the policy. If a tokenizer is missing, it stops at the frame and the views.
/// The result points to the observation's images.
Inputs prepare_inputs(const PolicyDefinition& policy, const Observation& observation,
                      const Continuation& continuation = {});

/// Returns the map from pixel levels to the model's values: the camera's normaliser, and then `scale` and `offset`.
Levels levels_of(const Camera& camera, double scale, double offset);

/// Returns the numbers of cameras that a robot is likely to send, if it may leave out the optional ones.
std::vector<Index> usual_camera_counts(const Processing& processing);

/// Lists the cells of a grid block by block, where a block is a square of `side` cells.
std::vector<std::int32_t> block_order(Size grid, Index side);

Tensor id_column(const std::vector<std::int32_t>& ids);
Tensor padded_row(const std::vector<double>& values, Index size);

}  // namespace sinew
