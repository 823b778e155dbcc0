#include "policy/groot/transforms.h"

#include "base/error.h"

namespace sinew::groot {
namespace {

std::span<double> part(std::vector<double>& values, Span span) {
  return std::span(values).subspan(span.first, span.size);
}

}  // namespace

Transform sines_and_cosines(const std::string& group, Span span) {
  return {fmt::format("turn state.{} into its sines and cosines", group), [span](Frame& frame) {
            std::vector<double> cosines;
            for (double& angle : part(frame.state, span)) {
              cosines.push_back(std::cos(std::exchange(angle, std::sin(angle))));
            }
            frame.state.insert(frame.state.begin() + span.first + span.size, cosines.begin(), cosines.end());
          }};
}

Transform normalize(const Normalizer& normalizer, Span span, bool clips_range) {
  const bool clips = clips_range && normalizer.is_range;
  return {fmt::format("normalise {} by {}{}", normalizer.feature, normalizer.mode, clips ? ", and clip it" : ""),
          [=](Frame& frame) { transforms::normalize(normalizer, part(frame.state, span), normalizer.feature, clips); }};
}

Transform unnormalize(const Normalizer& normalizer, Span span) {
  return {fmt::format("{}unnormalise {} by {}", normalizer.is_range ? "clip and " : "", normalizer.feature,
                      normalizer.mode),
          [=](Frame& frame) {
            Index index = 0;
            for (std::vector<double>& action : frame.actions) {
              for (double& value : part(action, span)) {
                value = normalizer.unnormalize(value, index++ % normalizer.size());
              }
            }
          }};
}

Transform add_joints(const std::string& group, Span span, const std::string& state_group, Span anchor) {
  return {fmt::format("add the remembered state.{} to {}", state_group, group), [=](Frame& frame) {
            for (std::vector<double>& action : frame.actions) {
              for (Index i = 0; i < span.size; ++i) action[span.first + i] += frame.anchor[anchor.first + i];
            }
          }};
}

Transform compose_poses(const std::string& group, Span span, const std::string& state_group, Span anchor,
                        Rotation rotation) {
  return {fmt::format("take the poses of {} out of the frame of the remembered state.{}", group, state_group),
          [=](Frame& frame) {
            for (std::vector<double>& action : frame.actions) {
              make_absolute(rotation, part(frame.anchor, anchor), part(action, span));
              if (!std::ranges::all_of(part(action, span), is_finite_float)) {
                fail("\"state.{}\" or the predicted {:?} is not a pose: the two rows of its rotation span no plane",
                     state_group, group);
              }
            }
          }};
}

}  // namespace sinew::groot
