#include <fmt/ranges.h>
#include <malloc.h>

#include <csignal>

#include "base/installation.h"
#include "base/process.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "cli/commands/train/train.h"
#include "cli/support/profiling.h"
#include "cli/support/python_backend.h"
#include "graph/precision.h"
#include "policy/options.h"

namespace sinew::cli {
namespace {

std::atomic<bool> must_stop;
volatile std::sig_atomic_t stopping_signal = 0;

/// A second Ctrl-C ends the process at once. SIGTERM does not, since a scheduler and torchrun may both send one.
void stop_gently_on_signals() {
  struct sigaction action{};
  action.sa_handler = [](int signal) {
    stopping_signal = signal;
    must_stop = true;
  };
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);
  sigaction(SIGINT, &action, nullptr);
}

/// Keeps freed memory in the process, so that each decoded image does not cause new page faults.
void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 4 * kMiB);
  mallopt(M_TRIM_THRESHOLD, 64 * kMiB);
}

std::string as_duration(double seconds) {
  const auto whole = static_cast<Index>(seconds);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

Report report_of(const train::Job& job) {
  return {{"frames", job.episodes.training.frames()},
          {"episodes", job.episodes.training.episodes()},
          {"cameras", job.dataset().selection().cameras}};
}

void run_loader_alone(const TrainArguments& arguments) {
  const train::Settings& settings = arguments.training;
  const train::Job job(arguments.checkpoint, arguments.options, settings);
  const Index count =
      settings.steps * settings.total_batch.value_or(std::max<Index>(settings.batch_size, 1) * settings.accumulate);
  const int workers = train::workers_for(settings, 1);
  const Stopwatch watch;
  data::Prefetcher<train::Example> examples(
      [&](Index position, data::Decoder& decoder) { return job.example(job.draw_at(position), decoder); }, count,
      workers, 2 * settings.batch_size);
  constexpr double kMaxSeconds = 10;
  Index done = 0;
  for (; done < count && watch.seconds() < kMaxSeconds; ++done) examples.next();
  const double rate = static_cast<double>(done) / watch.seconds();
  Report report = report_of(job);
  report.update(
      {{"workers", workers}, {"samples_per_second", rate}, {"peak_rss_mb", peak_resident_bytes() / 1'000'000}});
  if (arguments.json) return print_json(report);
  fmt::print("The checkpoint and the dataset are compatible. With {} workers, the loader gives {:.0f} samples/s.\n",
             workers, rate);
}

void announce(const train::Job& job, const train::Learner& learner, const train::Trainer& trainer) {
  const train::Position& at = trainer.position();
  if (at.step == job.settings.steps) return note("That run is complete already.\n");
  for (const auto& [size, rate] : trainer.trials()) {
    note(fmt::format("A batch of {:3}: {:.4g} samples/s on each device\n", size, rate));
  }
  note(fmt::format(
      "Training {:.3g} million parameters of {} in {} on {} × {}, with {} samples per step in batches of {}: {:.3g} "
      "epochs "
      "of {} frames\n",
      static_cast<double>(trainer.trained_values()) / 1e6, job.policy.model.name,
      name_of(target_of(job.options).precision), learner.ranks, job.options.device, at.total_batch, at.batch_size,
      static_cast<double>(job.settings.steps * at.total_batch) / static_cast<double>(job.episodes.training.frames()),
      job.episodes.training.frames()));
  note(fmt::format("The cameras, in the model's order: {}\n",
                   printable(fmt::to_string(fmt::join(job.dataset().selection().cameras, ", ")))));
  if (trainer.cache() != nullptr) {
    note("The frozen parts are computed once for each frame, so later epochs are faster\n");
  }
  if (at.step != 0) note(fmt::format("Resuming from step {}\n", at.step));
}

/// Runs `sinew eval` in a process of its own, which gives back all of its memory. A failure does not end the run.
train::Scalars evaluate_in_simulation(const TrainArguments& arguments, Index step, const Path& policy) {
  if (arguments.eval_env.empty()) return {};
  const Path folder = Path(arguments.training.output) / "evaluations" / fmt::format("{:06}", step);
  try {
    // The shell keeps the evaluation's table off standard output, which is reserved for the run's result.
    const int status = wait_for(spawn({"sh", "-c", R"(exec "$@" >/dev/null)", "sh", installation_root() / "bin/sinew",
                                       "eval", std::filesystem::absolute(policy), "--env", arguments.eval_env,
                                       "--episodes", std::to_string(arguments.eval_episodes), "--device",
                                       arguments.options.device, "--output", std::filesystem::absolute(folder)},
                                      "check the PATH"));
    if (status != 0) fail("`sinew eval` ended with status {}", status);
    return {{"evaluation/success_rate", Json::read(folder / "results.json", 1024 * kMiB)["success_rate"].number()}};
  } catch (const Error& error) {
    arguments.reporter().warn(fmt::format("the success rate is not measured: {}", error.what()));
    return {};
  }
}

/// A single step's loss is mostly noise, so this gives the means of the first and the last tenth of the run.
std::optional<std::pair<train::Stretch, train::Stretch>> smoothed_losses(const train::Position& at) {
  const auto found = at.history.curves.find("train/loss");
  if (found == at.history.curves.end()) return std::nullopt;
  const std::span curve(found->second);
  const Index tenth = ceil_div(std::ssize(curve), 10);
  return std::pair(train::joined(curve.first(tenth)), train::joined(curve.last(tenth)));
}

std::string loss_text(const train::Stretch& loss) {
  return loss.count == 1 ? fmt::format("{:.4g} at step {}", loss.mean, loss.last_step)
                         : fmt::format("{:.4g} over steps {} to {}", loss.mean, loss.first_step, loss.last_step);
}

std::string checkpoint_of(const train::Trainer& trainer, Index step) {
  return std::filesystem::absolute(trainer.policy_folder(step)).lexically_normal();
}

void print_summary(const train::Job& job, const train::Trainer& trainer, bool has_page) {
  const train::Position& at = trainer.position();
  if (const auto losses = smoothed_losses(at)) {
    print_field("Loss", "{}, and {}", loss_text(losses->first), loss_text(losses->second));
  }
  if (at.best && at.latest) {
    print_field(
        "Validation", "a loss of {:.4g} at step {}{}", at.latest->loss, at.latest->step,
        at.best->step == at.latest->step
            ? ", which is the lowest"
            : fmt::format(", but {:.4g} at step {}, so the policy may be over-fitting", at.best->loss, at.best->step));
  }
  if (trainer.samples_per_second() > 0) print_field("Speed", "{:.4g} samples/s", trainer.samples_per_second());
  if (has_page) print_field("Curves", "{}", page_file(job.settings).string());
  print_field("Log", "tensorboard --logdir {}", job.settings.output);
  if (at.best && at.best->step != at.step) print_field("Best", "{}", checkpoint_of(trainer, at.best->step));
  print_field("Checkpoint", "{}", checkpoint_of(trainer, at.step));
}

void print_report(const train::Job& job, const train::Trainer& trainer) {
  const train::Position& at = trainer.position();
  const auto losses = smoothed_losses(at);
  const train::FrozenCache* cache = trainer.cache();
  Report report = {{"checkpoint", checkpoint_of(trainer, at.step)},
                   {"best_checkpoint", at.best ? Report(checkpoint_of(trainer, at.best->step)) : Report()},
                   {"validation_loss", at.latest ? Report(at.latest->loss) : Report()},
                   {"best_validation_loss", at.best ? Report(at.best->loss) : Report()},
                   {"smoothed_losses", losses ? Report{losses->first.mean, losses->second.mean} : Report()},
                   {"cached_frames", cache == nullptr ? 0 : cache->stored_frames()},
                   {"cache_mb", cache == nullptr ? 0 : cache->stored_bytes() / 1'000'000},
                   {"first_loss", at.first_loss},
                   {"last_loss", at.last_loss},
                   {"step", at.step},
                   {"batch_size", at.batch_size},
                   {"total_batch", at.total_batch},
                   {"trained_values", trainer.trained_values()},
                   {"samples_per_second", trainer.samples_per_second()},
                   {"peak_rss_mb", peak_resident_bytes() / 1'000'000}};
  for (const auto& [size, rate] : trainer.trials()) {
    report["tried"].push_back({{"batch_size", size}, {"samples_per_second", rate}});
  }
  report.update(report_of(job));
  print_json(report);
}

/// Refuses an output folder that holds a checkpoint, which would be loaded in place of the run's own.
void check_output(const train::Settings& settings) {
  std::error_code error;
  for (const std::string& dataset : settings.datasets) data::check_outside(dataset, settings.output);
  for (const char* name : {"config.json", "model.safetensors", "pretrained_model", "params"}) {
    if (std::filesystem::exists(Path(settings.output) / name, error)) {
      fail_in(settings.output, "holds a checkpoint; give another --output");
    }
  }
}

}  // namespace

int run_training(const TrainArguments& arguments) {
  const train::Settings& settings = arguments.training;
  check_options(arguments.options);
  check_output(settings);
  keep_freed_memory();
  if (settings.is_dry_run) {
    if (arguments.profiling || arguments.dumping) fail("--dry-run takes no step to profile or dump");
    run_loader_alone(arguments);
    return 0;
  }
  data::load_module();
  move_into_python(*arguments.invocation, arguments.options.device);

  const train::Learner learner(arguments.invocation->host, arguments.options);
  const bool is_first_rank = learner.rank == 0;
  Options options = arguments.options;
  if (!is_first_rank) options.on_warning = [](const std::string& /*message*/) {};
  if (!is_first_rank) options.on_progress = {};
  train::Job job(arguments.checkpoint, options, settings);
  train::Trainer trainer(job, learner, arguments.dumping);
  Profiling profiling(arguments, "training", learner.rank, trainer.position().step);
  if (is_first_rank) announce(job, learner, trainer);

  stop_gently_on_signals();
  const auto show = [&](const train::StepReport& at) {
    if (!is_first_rank) return;
    arguments.invocation->terminal.progress("Training",
                                            static_cast<double>(at.step) / static_cast<double>(settings.steps),
                                            fmt::format("  step {}  loss {:.4f}  {:.3g} samples/s  {} left", at.step,
                                                        at.loss, at.samples_per_second, as_duration(at.seconds_left)));
  };
  const auto evaluate = [&](Index step, const Path& policy) { return evaluate_in_simulation(arguments, step, policy); };
  bool has_page = is_first_rank && save_page(job, trainer.position());
  trainer.run({show, evaluate, [&] { has_page = has_page && save_page(job, trainer.position()); }}, must_stop);
  profiling.stop();
  if (arguments.profiling) learner.greatest(0);
  learner.ask("leave");
  if (is_first_rank) profiling.conclude();
  const Index step = trainer.position().step;
  if (step == settings.steps) {
    if (is_first_rank) arguments.json ? print_report(job, trainer) : print_summary(job, trainer, has_page);
    return 0;
  }
  if (is_first_rank) {
    job.reporter.warn(fmt::format("stopped after step {}, which is saved; run the same command again to resume", step));
  }
  return kBySignal + (stopping_signal != 0 ? stopping_signal : SIGTERM);
}

}  // namespace sinew::cli
