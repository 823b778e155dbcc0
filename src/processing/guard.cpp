#include "processing/guard.h"

#include <xxhash.h>

#include <numbers>

#include "base/text.h"

namespace sinew {
namespace {

/// Only every fourth row of an image is read, which makes the checks cheap.
constexpr Index kRowStep = 4;
/// A covered lens gives some noise above 0.
constexpr std::uint8_t kBrightestBlack = 10;
/// A camera may be slower than the control loop, so it counts as frozen only after this many moves.
constexpr Index kFrozenMoves = 5;

std::span<const std::uint8_t> row_of(const Image& image, Index y) {
  return std::span(image.rgb).subspan(3 * y * image.width, Index{3} * image.width);
}

bool is_black(const Image& image) {
  for (Index y = 0; y < image.height; y += kRowStep) {
    if (std::ranges::max(row_of(image, y)) > kBrightestBlack) return false;
  }
  return true;
}

std::uint64_t signature_of(const Image& image) {
  std::uint64_t signature = 0;
  for (Index y = 0; y < image.height; y += kRowStep) {
    signature = 31 * signature + XXH3_64bits(row_of(image, y).data(), row_of(image, y).size());
  }
  return signature;
}

/// The threshold is relative to the state's own size, since its units are unknown. It is above a sensor's noise.
bool has_moved(const std::vector<double>& from, const std::vector<double>& to) {
  constexpr double kShare = 0.005;
  double size = 0;
  double change = 0;
  for (std::size_t i = 0; i < to.size(); ++i) {
    size = std::max(size, std::abs(to[i]));
    change = std::max(change, std::abs(to[i] - from[i]));
  }
  return change > kShare * size;
}

std::string dimension_name(const std::vector<std::string>& names, const std::vector<Group>& groups, Index dimension) {
  if (!names.empty()) return fmt::format("{:?}", names[dimension]);
  for (const Group& group : groups) {
    if (dimension < group.size) return fmt::format("{:?}", fmt::format("{}[{}]", group.name, dimension));
    dimension -= group.size;
  }
  return fmt::format("value {}", dimension);
}

std::string likely_cause(const std::vector<Outlier>& outliers) {
  const auto all_fit = [&](double factor) {
    return std::ranges::all_of(outliers, [&](const Outlier& one) {
      const double room = (one.highest - one.lowest) / 2;
      return one.value * factor >= one.lowest - room && one.value * factor <= one.highest + room;
    });
  };
  constexpr double kDegree = std::numbers::pi / 180;
  if (all_fit(kDegree)) return "it may be in degrees, where the policy was trained on radians";
  if (all_fit(1 / kDegree)) return "it may be in radians, where the policy was trained on degrees";
  if (all_fit(1e-3)) return "it may be in millimetres, where the policy was trained on metres";
  return "check its units, the order of the joints and the robot's calibration";
}

}  // namespace

void Guard::check(const Inputs& inputs) {
  if (policy_.guards == GuardMode::off) return;
  check_outliers(Check::state, inputs.frame.outliers);
  check_outliers(Check::remaining, inputs.remaining_outliers);
  if (inputs.given_prompt) check_prompt(*inputs.given_prompt);
  check_cameras(inputs);
  refuse_if_asked();
}

Actions Guard::actions_from(std::span<const float> padded, const Inputs& inputs) {
  Frame frame = inputs.frame;
  frame.outliers.clear();
  Actions actions = policy_.actions_from(padded, frame);
  if (policy_.guards != GuardMode::off) check_outliers(Check::actions, frame.outliers);
  limit(actions, inputs);
  return actions;
}

void Guard::limit(Actions& actions, const Inputs& inputs) {
  const std::optional<ActionLimits>& limits = policy_.action_limits;
  if (const auto excess = limits ? limits->clip(actions, inputs.given_state, inputs.committed_actions) : std::nullopt) {
    const Processing& processing = policy_.processing;
    raise(
        Check::limits, "",
        fmt::format("an action has {:.4g} for {}, which is past its \"{}\" in --action-limits, so it is clipped",
                    excess->value, dimension_name(processing.action_names, processing.action_groups, excess->dimension),
                    excess->limit));
  }
  refuse_if_asked();
}

void Guard::check_outliers(Check check, const std::vector<Outlier>& outliers) {
  if (outliers.empty()) return;
  const Processing& processing = policy_.processing;
  const Outlier& worst = *std::ranges::max_element(outliers, {}, &Outlier::distance);
  const std::string name = check == Check::state
                               ? dimension_name(processing.state_names, processing.state_groups, worst.dimension)
                               : dimension_name(processing.action_names, processing.action_groups, worst.dimension);
  const char* const holder =
      check == Check::state ? "the state" : (check == Check::remaining ? "\"rtc.remaining\"" : "an action");
  raise(
      check, "",
      fmt::format("{} has {:.4g} for {}, far outside the {:.4g} to {:.4g} of the training data; {}", holder,
                  worst.value, name, worst.lowest, worst.highest,
                  check == Check::actions ? "the observation may be unlike any in training" : likely_cause(outliers)));
}

void Guard::check_prompt(const std::string& prompt) {
  if (prompt.find('\0') != std::string::npos) {
    raise(Check::prompt, "", "the prompt holds NUL characters, which the model reads too; the client may pad it");
  } else if (strip(prompt).empty()) {
    raise(Check::prompt, "", "the prompt is empty, so the policy has no instruction");
  }
}

void Guard::check_cameras(const Inputs& inputs) {
  std::vector<const CameraView*> seen;
  for (const CameraView& view : inputs.views) {
    // Clients fill unused slots with black, and an earlier frame may equal the current one.
    const auto is_filler = [&](const Camera& camera) {
      return (camera.use == Camera::Use::placeholder || !camera.earlier_frame_of.empty()) &&
             (camera.name == view.camera || is_one_of(view.camera, camera.keys));
    };
    if (std::ranges::any_of(policy_.processing.cameras, is_filler)) continue;
    const std::string& name = view.camera;
    if (is_black(*view.image)) {
      raise(Check::black_camera, name,
            fmt::format("the image of {:?} is black; the camera may be covered or off", name));
      continue;
    }
    const auto twin =
        std::ranges::find_if(seen, [&](const auto* other) { return other->image->rgb == view.image->rgb; });
    if (twin != seen.end()) {
      raise(Check::same_image, name,
            fmt::format("{:?} and {:?} have the same image; the client may read one camera twice", (*twin)->camera,
                        name));
    }
    seen.push_back(&view);

    const std::uint64_t signature = signature_of(*view.image);
    const auto [entry, is_first] = cameras_.try_emplace(name);
    CameraHistory& history = entry->second;
    if (is_first || history.signature != signature) {
      history = {signature, inputs.given_state};
    } else if (has_moved(history.state, inputs.given_state)) {
      history = {signature, inputs.given_state, history.moves + 1};
    }
    if (history.moves < kFrozenMoves) continue;
    raise(Check::frozen_camera, name,
          fmt::format("the image of {:?} has not changed while the robot moved; the camera may be frozen", name));
  }
}

void Guard::raise(Check check, const std::string& camera, const std::string& message) {
  if (is_muted_) return;
  ++raised_;
  alarms_.count(check);
  // A clipped action is safe to execute, and a refusal would stop the arm in the middle of its task.
  if (policy_.guards != GuardMode::refuse || check == Check::limits) {
    alarms_.warn_once(check, camera, robot_.empty() ? message : fmt::format("{}: {}", robot_, message));
  } else if (refusal_.empty()) {
    refusal_ = message;
  }
}

void Guard::refuse_if_asked() {
  if (!refusal_.empty()) fail("{} (refused, as --guards asks)", std::exchange(refusal_, {}));
}

}  // namespace sinew
