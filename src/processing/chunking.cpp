#include "processing/chunking.h"

#include <fmt/ranges.h>

#include <numbers>
#include <ranges>

#include "base/text.h"

namespace sinew {
namespace {

Chunking settings_of(const Chunking& own, const Continuation& given) {
  const Chunking settings{given.mode.value_or(own.mode), given.schedule.value_or(own.schedule),
                          given.execution_horizon.value_or(own.execution_horizon),
                          given.max_guidance_weight.value_or(own.max_guidance_weight), own.max_trained_delay};
  const auto check = [](const char* key, std::string_view word, const auto& words) {
    if (!is_one_of(word, words)) {
      fail("\"rtc.{}\" is {:.60?}, but must be one of {}", key, word, fmt::join(words, ", "));
    }
  };
  check("mode", settings.mode, kChunkingModes);
  check("schedule", settings.schedule, kChunkingSchedules);
  if (given.delay < 0) fail("\"rtc.delay\" must not be negative");
  if (settings.execution_horizon < 1) fail("\"rtc.execution_horizon\" must be at least 1");
  if (!(settings.max_guidance_weight > 0) || !is_finite_float(settings.max_guidance_weight)) {
    fail("\"rtc.max_guidance_weight\" must be a number above 0");
  }
  if (settings.mode == "trained" && settings.max_trained_delay == 0) {
    fail(R"("rtc.mode" is "trained", but that needs a π0.5 with rtc_training_max_delay above 0)");
  }
  return settings;
}

/// Converts actions from robot units back to the model's, by undoing the postprocessing.
std::vector<std::vector<double>> in_model_units(const Processing& processing, std::span<const float> values,
                                                Inputs& inputs) {
  const Index dim = processing.action_dim;
  if (std::ssize(values) % dim != 0 || std::ssize(values) / dim > processing.horizon) {
    fail("\"rtc.remaining\" has {} values, but must be up to {} actions of {}", values.size(), processing.horizon, dim);
  }
  if (const auto at = first_not_finite(values)) {
    fail("\"rtc.remaining\" is not finite at [{}, {}]", *at / dim, *at % dim);
  }
  Frame frame{.anchor = inputs.frame.anchor};
  for (auto row = values.begin(); row != values.end(); row += dim) frame.actions.emplace_back(row, row + dim);
  for (const Transform& transform : std::views::reverse(processing.after)) transform.undo(frame);
  for (const std::vector<double>& action : frame.actions) {
    if (!std::ranges::all_of(action, is_finite_float)) fail("\"rtc.remaining\" is not finite once normalised");
  }
  inputs.remaining_outliers = frame.outliers;
  return frame.actions;
}

/// Returns an action's guidance weight: 1 before `start`, 0 from `end` on, and the schedule's value in between.
double weight_of(Index row, Index start, Index end, std::string_view schedule) {
  if (row >= end) return 0;
  if (row < start || schedule == "ones") return 1;
  if (schedule == "zeros") return 0;
  const double linear = static_cast<double>(end - row) / static_cast<double>(end - start + 1);
  return schedule == "exp" ? linear * std::expm1(linear) / (std::numbers::e - 1) : linear;
}

double strength_at(Index step, Index steps, double most) {
  const double done = static_cast<double>(step) / static_cast<double>(steps);
  const double left = 1 - done;
  return step == 0 ? most : std::min((left * left + done * done) / (left * done), most);
}

void check_trained_delay(Index delay, Index rows, const Processing& processing) {
  const Index most = std::min(processing.chunking.max_trained_delay, processing.horizon - 1);
  if (delay > most) fail("\"rtc.delay\" is {}, but this checkpoint was trained for {} at most", delay, most);
  if (delay > rows) fail("\"rtc.delay\" is {}, but only {} actions remain", delay, rows);
}

}  // namespace

void add_continuation(const PolicyDefinition& policy, const Continuation& continuation, Inputs& inputs) {
  const Processing& processing = policy.processing;
  Chunking settings = settings_of(processing.chunking, continuation);
  const auto remaining = in_model_units(processing, continuation.remaining, inputs);
  const Index rows = std::ssize(remaining);
  inputs.committed_actions.assign(
      continuation.remaining.begin(),
      continuation.remaining.begin() + std::min<Index>(continuation.delay, rows) * processing.action_dim);
  const Dims dims = policy.model.output_dims();
  const Index steps = policy.model.steps;
  if (steps == 0) {
    if (rows > 0 && !processing.ensemble_coefficient) {
      inputs.warnings.emplace_back(
          "this model does not denoise, so real-time chunking cannot steer it, and the actions may jump from one chunk "
          "to the next");
    }
    return;
  }

  // If the client did not ask for the trained mode, a delay that is too long for it falls back to guidance. One slow
  // reply must not stop the robot.
  if (!continuation.mode && settings.mode == "trained" && continuation.delay > settings.max_trained_delay && rows > 0) {
    settings.mode = "guided";
    inputs.warnings.push_back(
        fmt::format("a delay exceeds the {} that the model was trained for, so that chunk is guided instead",
                    settings.max_trained_delay));
  }
  if (rows > 0 && settings.mode == "guided" && settings.max_guidance_weight > static_cast<double>(steps)) {
    inputs.warnings.push_back(
        fmt::format("max_guidance_weight is {:g}, which exceeds the {} denoising steps and makes the actions overshoot",
                    settings.max_guidance_weight, steps));
  }

  std::vector<float> previous(count_of(dims));
  for (Index row = 0; row < rows; ++row) std::ranges::copy(remaining[row], previous.begin() + row * dims[1]);
  std::vector<float> pull(dims[0] * steps);
  std::vector<std::int32_t> pinned(dims[0]);
  if (settings.mode == "guided") {
    const Index end = std::min(settings.execution_horizon, rows);
    for (Index i = 0; i < end * steps; ++i) {
      pull[i] = static_cast<float>(weight_of(i / steps, continuation.delay, end, settings.schedule) *
                                   strength_at(i % steps, steps, settings.max_guidance_weight));
    }
  } else if (rows > 0) {
    check_trained_delay(continuation.delay, rows, processing);
    std::fill_n(pinned.begin(), continuation.delay, 1);
  }
  inputs.feed.tensors[kPreviousChunkInput] = {dims, previous};
  inputs.feed.tensors[kGuidanceInput] = {{dims[0], steps}, pull};
  inputs.feed.tensors[kPinnedInput] = id_column(pinned);
}

}  // namespace sinew
