#include "train/validation.h"

#include "data/order.h"
#include "data/prefetcher.h"
#include "policy/engine.h"
#include "train/trainer.h"

namespace sinew::train {

std::optional<double> validation_loss(const Job& job, Objective& objective, const Learner& learner, Index batch_size) {
  const std::vector<Draw> draws = job.validation_draws(job.settings.validation_frames);
  const Index first = learner.rank * std::ssize(draws) / learner.ranks;
  const Index count = (learner.rank + 1) * std::ssize(draws) / learner.ranks - first;
  data::Prefetcher<Example> examples(
      [&](Index number, data::Decoder& decoder) { return objective.example(draws[first + number], decoder); }, count,
      workers_for(job.settings, learner.ranks_on_host), batch_size);
  learner.ask("begin", {{"seed", 0}, {"total", draws.size()}, {"scale", job.loss_scale(draws)}});
  learner.ask("swap_average");
  std::string fault;
  Index batches = 0;
  for (Index done = 0; done < count && fault.empty(); done += batch_size) {
    std::vector<Example> batch(std::min(batch_size, count - done));
    try {
      for (Example& example : batch) example = examples.next();
    } catch (const Error& error) {
      fault = error.what();
      continue;
    }
    objective.stage(batch);
    learner.ask("forward", {{"first", first + done}, {"count", batch.size()}});
    ++batches;
    job.reporter.progress("Validating", static_cast<double>(done + std::ssize(batch)) / static_cast<double>(count));
  }
  const Index most_batches = ceil_div(ceil_div(std::ssize(draws), learner.ranks), batch_size);
  for (; job.settings.is_sharded && batches < most_batches; ++batches) learner.ask("repeat_forward");
  learner.ask("swap_average");
  const nlohmann::json loss = learner.ask("mean_loss");
  if (learner.greatest(fault.empty() ? 0 : 1) != 0 && fault.empty()) fault = "another rank cannot read a frame";
  if (fault.empty() && !loss.is_null()) return loss.get<double>();
  job.reporter.warn("the validation loss is not measured: " + (fault.empty() ? "it is not finite" : fault));
  return std::nullopt;
}

double action_error(const Job& job, const Path& policy_folder) {
  // A whole chunk costs about as much as several samples of the loss.
  constexpr Index kFramesForOneChunk = 16;
  Options options;
  options.device = job.options.device;
  options.threads = job.options.threads;
  options.guards = "off";
  options.on_warning = [](const std::string& /*message*/) {};
  Engine engine(policy_folder, options);
  data::Decoder decoder;
  double sum = 0;
  double count = 0;
  const std::vector<Draw> draws = job.validation_draws(ceil_div(job.settings.validation_frames, kFramesForOneChunk));
  for (std::size_t i = 0; i < draws.size(); ++i) {
    const auto [dataset, frame] = draws[i].episodes->locate(draws[i].frame);
    const Observation observation = job.observation(draws[i], decoder);
    const Actions actions = engine.run(engine.prepare(observation), engine.checkpoint().noise_from(i));
    auto predicted = actions.values.begin();
    const Index steps = std::min(engine.checkpoint().processing.action_steps, dataset.frames_left(frame));
    for (const std::vector<double>& action : dataset.actions(frame, steps)) {
      for (const double recorded : action) sum += std::pow(*predicted++ - recorded, 2);
      count += static_cast<double>(action.size());
    }
    job.reporter.progress("Measuring the action error", static_cast<double>(i + 1) / static_cast<double>(draws.size()));
  }
  return sum / count;
}

}  // namespace sinew::train
