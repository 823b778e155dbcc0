#include "policy/transforms.h"

#include <fmt/ranges.h>

#include "base/error.h"

namespace sinew::transforms {

Transform normalize_state(const Normalizer& normalizer) {
  return {fmt::format("normalise the state by {}", normalizer.mode), [normalizer](Frame& frame) {
            for (Index i = 0; i < normalizer.size(); ++i) {
              frame.state[i] = normalizer.normalize(frame.state[i], i);
              if (!is_finite_float(frame.state[i])) {
                fail(
                    "\"state[{}]\" is so far outside the checkpoint's statistics that it is not finite once normalised",
                    i);
              }
            }
          }};
}

Transform unnormalize_actions(const Normalizer& normalizer) {
  return {fmt::format("unnormalise the actions by {}", normalizer.mode), [normalizer](Frame& frame) {
            for (std::vector<double>& action : frame.actions) {
              for (Index i = 0; i < normalizer.size(); ++i) action[i] = normalizer.unnormalize(action[i], i);
            }
          }};
}

Transform remember_state() {
  return {"remember the state for relative actions", [](Frame& frame) { frame.anchor = frame.state; }};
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
  return {fmt::format("add the remembered state{} to action columns {}", which, columns), [=](Frame& frame) {
            for (std::vector<double>& action : frame.actions) {
              for (std::size_t i = 0; i < columns.size(); ++i) action[columns[i]] += frame.anchor[sources[i]];
            }
          }};
}

}  // namespace sinew::transforms
