#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/image/resize.h"
#include "formats/json.h"
#include "processing/transforms.h"
#include "sinew/policy.h"

namespace sinew {

constexpr Index kMaxCameras = 16;
constexpr Index kMaxHorizon = 1024;
constexpr Index kMaxDim = 1024;
constexpr Index kMaxTokens = 2048;

struct Camera {
  enum class Use : std::uint8_t {
    optional,  ///< If the camera is absent, the model runs without it and the user is warned.
    required,
    placeholder,  ///< The slot was always masked in training, so its absence needs no warning.
    ignored,      ///< The robot sends the image, but the model never sees it.
  };

  std::string name;
  /// An observation may use any of these keys for the camera. A camera with no key is always masked.
  std::vector<std::string> keys;
  Use use = Use::optional;
  std::optional<Normalizer> normalizer;
  std::optional<Size> size;  ///< The images had this size in training.
  /// A slot for an earlier frame names the camera here. If that frame is not given, the current one is repeated.
  std::string earlier_frame_of;
};

/// The settings of real-time chunking that apply unless a Continuation overrides them. The defaults are LeRobot's.
struct Chunking {
  std::string mode = "guided";
  std::string schedule = "linear";
  Index execution_horizon = 10;
  double max_guidance_weight = 10;
  Index max_trained_delay = 0;
};

/// Describes the preprocessing of an observation and the postprocessing of the model's actions.
struct Processing {
  std::string variant;  ///< Names the preprocessing variant, such as "lerobot-0.4".
  std::string embodiment;
  std::vector<Camera> cameras;  ///< The model sees the cameras in this order.
  Index state_dim = 0;
  std::string state_dim_source;  ///< Error messages name this as the origin of `state_dim`.
  /// A request may give the whole state under any of these keys.
  std::vector<std::string> state_keys = {"observation.state", "observation/state", "state", "state.state"};
  Index action_dim = 0;
  std::vector<Group> state_groups;
  std::vector<Group> action_groups;
  /// Each of these lists has a name for every value, or is empty.
  std::vector<std::string> state_names;
  std::vector<std::string> action_names;
  Index horizon = 0;
  Index action_steps = 0;
  std::optional<std::string> default_prompt;

  std::vector<Transform> before;
  std::vector<Transform> after;
  Chunking chunking;
  /// With this coefficient, sessions and servers average each action over all the chunks that predicted it.
  std::optional<double> ensemble_coefficient;

  // The frameworks' own servers send these to their clients: openpi the metadata, and Isaac-GR00T the modalities.
  std::optional<Json> metadata;
  std::optional<Json> modalities;

  // The members below describe the processing to the user.
  std::string image_format;
  std::string prompt_format = "{prompt}";
  Index max_tokens = 0;
  bool model_reads_state = true;
  std::vector<Normalizer> statistics;
};

/// Returns the action groups, or a single group called "action" if the checkpoint names none.
inline std::vector<Group> action_groups_of(const Processing& processing) {
  if (!processing.action_groups.empty()) return processing.action_groups;
  return {{"action", static_cast<int>(processing.action_dim)}};
}

}  // namespace sinew
