#include "train/trainer.h"

#include <fmt/ranges.h>

#include "backends/registry.h"
#include "base/cores.h"
#include "base/shortage.h"
#include "base/stopwatch.h"
#include "data/order.h"
#include "graph/precision.h"
#include "runtime/dumper.h"
#include "trace/session.h"
#include "train/setup.h"
#include "train/tensorboard.h"
#include "train/validation.h"

namespace sinew::train {
namespace {

/// On a CPU, the allocated and reserved memory are the process's resident memory and its peak.
Scalars scalars_of(const nlohmann::json& result) {
  const auto in_gib = [](Index bytes) { return static_cast<double>(bytes) / (1024 * kMiB); };
  return {{"train/loss", result["loss"]},
          {"train/gradient_norm", result["gradient_norm"]},
          {"memory/allocated_gib", in_gib(result.value("allocated", resident_bytes()))},
          {"memory/reserved_gib", in_gib(result.value("reserved", peak_resident_bytes()))}};
}

/// Only the first rank does such work, so a failure would leave the others waiting.
void try_extra(const char* loss, const Reporter& reporter, const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    reporter.warn(fmt::format("{}: {}", loss, error.what()));
  }
}

}  // namespace

int workers_for(const Settings& settings, Index ranks_on_host) {
  constexpr Index kMost = 12;
  return settings.workers != 0 ? settings.workers
                               : static_cast<int>(std::clamp<Index>(available_cores() / ranks_on_host, 1, kMost));
}

Trainer::Trainer(Job& job, const Learner& learner, const std::optional<trace::DumpSettings>& dumping)
    : job_(job),
      learner_(learner),
      folder_(job, learner),
      dumper_(dumping ? std::make_unique<Dumper>(*dumping, name_of(target_of(job.options).precision), learner.rank,
                                                 folder_.saved().value_or(Position()).step)
                      : nullptr),
      objective_(job, learner, dumper_.get()),
      position_(folder_.saved().value_or(Position())) {
  if (position_.step > job.settings.steps) {
    fail_in(job.settings.output, "is at step {} already, past --train-steps {}", position_.step, job.settings.steps);
  }
  if (position_.step == job.settings.steps) return;
  folder_.warn_if_no_room(objective_.parameters());
  nlohmann::json shapes = nlohmann::json::array();
  for (const auto& [name, tensor] : objective_.parameters()) {
    const Tuning tuning = objective_.tuning_of(name);
    shapes.push_back({name, tensor.dims(), tuning.rate, tuning.decay});
  }
  const Optimizer& optimizer = job.optimizer;
  const TimeDistribution time = job.trainable->time_distribution();
  owned_ = learner.ask("start", {{"handle", objective_.handle()},
                                 {"shapes", shapes},
                                 {"noise_shape", objective_.noise_dims()},
                                 {"time_distribution", {time.alpha, time.scale, time.offset}},
                                 {"recomputes", job.settings.recompute},
                                 {"is_sharded", job.settings.is_sharded},
                                 {"step", position_.step},
                                 {"betas", optimizer.betas},
                                 {"epsilon", optimizer.epsilon},
                                 {"weight_decay", optimizer.weight_decay},
                                 {"clip", optimizer.clip},
                                 {"ema", job.settings.ema}});
  load_state();
  if (learner.device_name != "cpu") check_fused_operators();
  choose_batch();
  if (learner.rank == 0) save_setup(job, learner, position_);
}

Index Trainer::trained_values() const {
  Index count = 0;
  for (const auto& [name, tensor] : objective_.parameters()) count += tensor.count();
  return count;
}

void Trainer::load_state() {
  const TensorMap& parameters = objective_.parameters();
  std::set<std::pair<std::string, std::string>> all(owned_.begin(), owned_.end());
  for (const auto& [name, tensor] : parameters) {
    if (!job_.settings.is_sharded) all.emplace("weights", name);
  }
  double done = 0;
  for (const auto& [kind, name] : all) {
    if (folder_.saved()) {
      learner_.put(kind, name, folder_.saved_tensor(fmt::format("{}/{}", kind, name), parameters.at(name).dims()));
    } else if (kind == "weights" || kind == "ema") {
      learner_.put(kind, name, parameters.at(name));
    }
    job_.reporter.progress("Loading the weights to train", ++done / static_cast<double>(all.size()));
  }
}

void Trainer::check_fused_operators() {
  data::Decoder decoder;
  Example example = job_.example(job_.draw_at(0), decoder);
  example.cache_key.reset();
  const auto sample_gradients = [&](bool is_fused) {
    objective_.uses_fused_operators = is_fused;
    std::array batch = {example};
    objective_.stage(batch);
    return learner_.ask("compare_gradients");
  };
  sample_gradients(/*is_fused=*/false);
  std::string fault;
  try {
    const nlohmann::json share = sample_gradients(/*is_fused=*/true);
    const double limit = target_of(job_.options).precision == graph::Precision::f32 ? 1e-3 : 0.1;
    if (share.is_null() || share > limit) fault = "give different gradients from the unfused versions";
  } catch (const DeviceFailure& error) {
    fault = fmt::format("fail ({})", error.what());
  }
  objective_.uses_fused_operators = learner_.greatest(fault.empty() ? 0 : 1) == 0;
  if (objective_.uses_fused_operators) return;
  job_.reporter.warn(fmt::format("the fused operators {}, so none is used, which is slower",
                                 fault.empty() ? "fail on another rank" : fault));
}

void Trainer::choose_batch() {
  const Settings& settings = job_.settings;
  const Index ranks = learner_.ranks;
  const Position saved = position_;
  Index size = settings.batch_size;
  if (size == 0 && saved.step != 0) size = saved.batch_size;
  if (size == 0 && settings.total_batch.value_or(ranks) % ranks == 0) {
    trials_ = try_batch_sizes(job_, objective_, learner_);
    size = std::ranges::max(trials_, {}, &BatchTrial::samples_per_second).size;
  }
  position_.batch_size = size = std::max<Index>(size, 1);
  const Index total = position_.total_batch = settings.total_batch.value_or(size * settings.accumulate * ranks);
  if (total % (size * ranks) != 0) {
    fail("--total-batch {} is not a multiple of {} ranks times the batch size of {}", total, ranks, size);
  }
  if (saved.step != 0 && total != saved.total_batch) {
    fail_in(settings.output, "holds a run with {} samples a step, not {}; give --total-batch {}", saved.total_batch,
            total, saved.total_batch);
  }
}

std::pair<nlohmann::json, double> Trainer::step(data::Prefetcher<Example>& examples, bool must_stop) {
  const trace::Step step;
  if (dumper_) dumper_->begin_step(position_.step);
  const Index share = position_.total_batch / learner_.ranks;
  std::vector<Draw> draws;
  for (Index i = 0; i < position_.total_batch; ++i) {
    draws.push_back(job_.draw_at(position_.step * position_.total_batch + i));
  }
  learner_.ask("begin", {{"seed", split_mix(split_mix(job_.settings.seed, ~0ULL), position_.step) >> 1},
                         {"total", position_.total_batch},
                         {"scale", job_.loss_scale(draws)}});
  double waited = 0;
  std::optional<std::string> unreadable;
  bool ran_out = false;
  for (Index first = 0; first < share; first += position_.batch_size) {
    const Stopwatch watch;
    std::vector<Example> batch(position_.batch_size);
    try {
      const trace::Phase phase("data");
      for (Example& example : batch) example = examples.next();
    } catch (const Error& error) {
      unreadable = unreadable.value_or(error.what());
      ran_out |= is_shortage(error);
    }
    waited += watch.seconds();
    // DDP's first reduction moves the gradients into its buckets. Until then, they would take their memory twice.
    // Sharded ranks exchange gradients in every batch.
    const bool reduces = first + position_.batch_size == share || timed_steps_ == 0 || job_.settings.is_sharded;
    if (reduces && learner_.greatest(unreadable ? 1 : 0) != 0) {
      const bool any_ran_out = learner_.greatest(ran_out ? 1 : 0) != 0;
      save();
      const std::string cause = unreadable.value_or("another rank cannot read a frame");
      if (any_ran_out) throw DeviceFailure(cause + ". The steps before it are saved");
      fail(
          "{}. The steps before it are saved. `sinew dataset check --every-frame` finds all such frames; repair them, "
          "or add --skip-episodes and --allow-changes",
          cause);
    }
    if (unreadable) continue;
    const trace::Phase phase("forward");
    objective_.stage(batch);
    learner_.ask("backward", {{"first", learner_.rank * share + first}, {"count", batch.size()}, {"reduces", reduces}});
  }
  if (dumper_) finish_dump();
  const trace::Phase phase("optimizer");
  return {learner_.ask("update", {{"rate", job_.optimizer.rate_at(position_.step)}, {"must_stop", must_stop}}), waited};
}

void Trainer::finish_dump() {
  dumper_->add_weight_gradients([&](const std::string& name) {
    const auto weight = objective_.parameters().find(name);
    return weight == objective_.parameters().end() ? Tensor() : learner_.get("gradient", name, weight->second.dims());
  });
  dumper_->end_step();
}

void Trainer::refuse_step(const nlohmann::json& result) {
  constexpr Index kMostNamed = 16;
  std::vector<Index> places = result["not_finite"];
  const bool is_loss = !places.empty();
  for (Index place = 0; !is_loss && place < position_.total_batch; ++place) places.push_back(place);
  std::vector<std::string> names;
  for (const Index place : std::span(places).first(std::min(kMostNamed, std::ssize(places)))) {
    names.push_back(job_.episodes.training.name_of(job_.draw_at(position_.step * position_.total_batch + place).frame));
  }
  save();
  throw DeviceFailure(
      fmt::format("the {} is not finite at step {}, for {} of its batch of {}: {}{}. The steps before it are saved",
                  is_loss ? "loss" : "gradient", position_.step + 1, is_loss ? std::to_string(places.size()) : "some",
                  position_.total_batch, fmt::join(names, ", "), names.size() < places.size() ? " and more" : ""));
}

void Trainer::save() {
  if (std::exchange(saved_step_, position_.step) == position_.step) return;
  learner_.ask("release_memory");  // Saving needs some memory, and so does measuring the saved policy.
  TensorMap state;
  for (const auto& [kind, name] : owned_) {
    state[fmt::format("{}/{}", kind, name)] = learner_.get(kind, name, objective_.parameters().at(name).dims());
  }
  folder_.save(position_, state);
}

Scalars Trainer::save_and_measure(const RunHooks& hooks) {
  const bool validates = job_.episodes.validation.frames() > 0;
  Scalars scalars;
  if (const auto loss = validates ? validation_loss(job_, objective_, learner_, position_.batch_size) : std::nullopt) {
    position_.latest = {position_.step, *loss};
    if (!position_.best || *loss < position_.best->loss) position_.best = position_.latest;
    scalars = {{"validation/loss", *loss}};
    position_.history.add(position_.step, scalars);
  }
  save();
  if (learner_.rank != 0) return scalars;
  Scalars later = hooks.measure(position_.step, policy_folder(position_.step));
  // A device may have no room for a second copy of the model, which is no reason to end the run.
  if (validates) {
    try_extra("the action error is not measured", job_.reporter,
              [&] { later["validation/action_error"] = action_error(job_, policy_folder(position_.step)); });
  }
  position_.history.add(position_.step, later);
  if (!later.empty()) try_extra("the curves are not saved", job_.reporter, [&] { folder_.update_history(position_); });
  scalars.merge(later);
  return scalars;
}

void Trainer::run(const RunHooks& hooks, const std::atomic<bool>& must_stop) {
  const Settings& settings = job_.settings;
  const Index first_step = position_.step;
  if (first_step == settings.steps) return;
  const Index total = position_.total_batch;
  const Index share = total / learner_.ranks;
  const auto make = [&](Index number, data::Decoder& decoder) {
    const Index position = (first_step + number / share) * total + learner_.rank * share + number % share;
    return objective_.example(job_.draw_at(position), decoder);
  };
  data::Prefetcher<Example> examples(make, (settings.steps - first_step) * share,
                                     workers_for(settings, learner_.ranks_on_host), 2 * position_.batch_size);
  std::optional<EventLog> log;
  if (learner_.rank == 0) log.emplace(Path(settings.output) / "tensorboard", first_step + 1);

  // Progress shows the speed of the recent steps, because cached epochs are many times as fast as the first.
  constexpr Index kRecentSteps = 20;
  double recent_seconds = 0;
  for (bool is_last = false; !is_last;) {
    const Stopwatch watch;
    const auto [result, waited] = step(examples, must_stop);
    // Python writes null for a number that is not finite.
    if (result["loss"].is_null() || result["gradient_norm"].is_null()) refuse_step(result);
    const double seconds = watch.seconds();
    Scalars scalars = scalars_of(result);
    scalars.insert({{"train/learning_rate", job_.optimizer.rate_at(position_.step)},
                    {"speed/samples_per_second", static_cast<double>(total) / seconds},
                    {"speed/waiting_for_data", waited / seconds}});
    position_.last_loss = result["loss"];
    if (position_.step == 0) position_.first_loss = position_.last_loss;
    if (position_.step++ == first_step + 1) std::tie(timed_seconds_, timed_steps_) = std::pair(0, 0);
    timed_seconds_ += seconds;
    ++timed_steps_;
    if (log) log->add(position_.step, scalars);
    position_.history.add(position_.step, scalars);
    recent_seconds +=
        (seconds - recent_seconds) / static_cast<double>(std::min(position_.step - first_step, kRecentSteps));
    hooks.on_step({position_.step, position_.last_loss, static_cast<double>(total) / recent_seconds,
                   static_cast<double>(settings.steps - position_.step) * recent_seconds});
    const bool is_stopped = result["must_stop"].get<bool>() && position_.step != settings.steps;
    is_last = position_.step == settings.steps || is_stopped;
    if (!is_last && position_.step % settings.save_every != 0) continue;
    // A scheduler that stops the run leaves it little time, so that save comes without measurements.
    if (is_stopped) save();
    const Scalars measured = is_stopped ? Scalars() : save_and_measure(hooks);
    if (!log) continue;
    if (!measured.empty()) log->add(position_.step, measured);
    try_extra("the page of curves is not saved", job_.reporter, hooks.on_save);
  }
}

}  // namespace sinew::train
