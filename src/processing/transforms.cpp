#include "processing/transforms.h"

#include <fmt/ranges.h>

#include "base/error.h"

namespace sinew::transforms {
namespace {

// A value is an outlier if it lies this many times its range's width outside that range. Actions get more room, because
// they are sampled from Gaussian noise, which has no bounds.
constexpr double kStateMargin = 1;
constexpr double kActionMargin = 3;

}  // namespace

void normalize(const Normalizer& normalizer, std::span<double> values, std::string_view name, bool clips) {
  for (Index i = 0; i < normalizer.size(); ++i) {
    values[i] = normalizer.normalize(values[i], i);
    if (clips) values[i] = std::clamp(values[i], -1.0, 1.0);
    if (!is_finite_float(values[i])) {
      fail("\"{}[{}]\" is so far outside the checkpoint's statistics that it is not finite once normalised", name, i);
    }
  }
}

Transform watching_state(Transform transform, const Normalizer& statistics, Index at, Index dimension) {
  transform.apply = [at, dimension, ranges = PlausibleRanges(statistics, kStateMargin),
                     apply = transform.apply](Frame& frame) {
    for (Index i = 0; i < ranges.size(); ++i) ranges.check(frame.state[at + i], i, dimension + i, frame.outliers);
    apply(frame);
  };
  return transform;
}

Transform normalize_state(const Normalizer& normalizer, Index first) {
  return watching_state(
      {fmt::format("normalise {} by {}", first == 0 ? "the state" : normalizer.feature, normalizer.mode),
       [=](Frame& frame) { normalize(normalizer, std::span(frame.state).subspan(first), "state"); }},
      normalizer, first, first);
}

Transform unnormalize_actions(const Normalizer& normalizer) {
  return unnormalize_columns(fmt::format("unnormalise the actions by {}", normalizer.mode), normalizer, 0,
                             normalizer.size());
}

Transform unnormalize_columns(std::string description, const Normalizer& normalizer, Index first, Index count) {
  const auto on_each_value = [&](bool is_undone) {
    return [normalizer, first, count, is_undone, ranges = PlausibleRanges(normalizer, kActionMargin)](Frame& frame) {
      Index done = 0;
      for (std::vector<double>& action : frame.actions) {
        for (Index column = first; column < first + count; ++column) {
          const Index index = done++ % normalizer.size();
          const double in_robot_units = is_undone ? action[column] : normalizer.unnormalize(action[column], index);
          ranges.check(in_robot_units, index, column, frame.outliers);
          action[column] = is_undone ? normalizer.renormalize(in_robot_units, index) : in_robot_units;
        }
      }
    };
  };
  return {std::move(description), on_each_value(false), on_each_value(true)};
}

Transform end_prompt_with_newline() {
  return {"end the prompt with a newline", [](Frame& frame) {
            if (!frame.prompt.ends_with('\n')) frame.prompt += '\n';
          }};
}

Transform remember_state() {
  return {"remember the state for relative actions", [](Frame& frame) { frame.anchor = frame.state; }};
}

Transform add_state(std::string description, const Anchors& anchors) {
  const auto times = [&](double sign) {
    return [=](Frame& frame) {
      for (std::vector<double>& action : frame.actions) {
        for (std::size_t i = 0; i < anchors.size(); ++i) {
          if (const std::optional<Index>& source = anchors[i]) action[i] += sign * frame.anchor[*source];
        }
      }
    };
  };
  return {std::move(description), times(1), times(-1)};
}

Transform add_state_to_actions(const Anchors& anchors) {
  std::vector<Index> columns;
  std::vector<Index> sources;
  for (Index i = 0; i < std::ssize(anchors); ++i) {
    if (const std::optional<Index>& source = anchors[i]) {
      columns.push_back(i);
      sources.push_back(*source);
    }
  }
  const std::string which = sources == columns ? "" : fmt::format("'s values {}", sources);
  return add_state(fmt::format("add the remembered state{} to action columns {}", which, columns), anchors);
}

}  // namespace sinew::transforms
