#include "policy/transforms.h"

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/text.h"

namespace sinew::transforms {

Transform normalize_state(const Normalizer& normalizer) {
  return {fmt::format("normalise the state by {}", normalizer.mode), [normalizer](Frame& frame) {
            for (Index i = 0; i < normalizer.size(); ++i) frame.state[i] = normalizer.normalize(frame.state[i], i);
            if (const auto at = first_not_finite(frame.state)) {
              fail("\"state[{}]\" is so far outside the checkpoint's statistics that it is not finite once normalised",
                   *at);
            }
          }};
}

Transform unnormalize_actions(const Normalizer& normalizer) {
  return {fmt::format("unnormalise the actions by {}", normalizer.mode), [normalizer](Frame& frame) {
            for (Index i = 0; i < std::ssize(frame.actions); ++i) {
              frame.actions[i] = normalizer.unnormalize(frame.actions[i], i % normalizer.size());
            }
          }};
}

Transform end_prompt_with_newline() {
  return {"end the prompt with a newline", [](Frame& frame) {
            if (!frame.prompt.ends_with('\n')) frame.prompt += '\n';
          }};
}

Transform write_state_into_prompt() {
  return {"trim the prompt, turn _ and newlines into spaces, and add the state in 256 bins", [](Frame& frame) {
            std::vector<int> bins;
            // Below the range there is a bin of its own, and above it none.
            for (const double x : frame.state) {
              bins.push_back(static_cast<int>(std::clamp(std::floor(x * 128) + 128, -1.0, 255.0)));
            }
            const std::string task = replace_all(replace_all(strip(frame.prompt), "_", " "), "\n", " ");
            frame.prompt = fmt::format("Task: {}, State: {};\nAction: ", task, fmt::join(bins, " "));
          }};
}

Transform remember_state() {
  return {"remember the state for relative actions", [](Frame& frame) { frame.anchor = frame.state; }};
}

Transform add_state_to_actions(const std::vector<bool>& relative) {
  std::vector<Index> columns;
  for (Index i = 0; i < std::ssize(relative); ++i) {
    if (relative[i]) columns.push_back(i);
  }
  return {fmt::format("add the remembered state to action columns {}", columns),
          [columns, width = std::ssize(relative)](Frame& frame) {
            for (Index row = 0; row < std::ssize(frame.actions); row += width) {
              for (const Index column : columns) frame.actions[row + column] += frame.anchor[column];
            }
          }};
}

}  // namespace sinew::transforms
