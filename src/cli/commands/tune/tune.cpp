#include "backends/registry.h"
#include "cli/commands/commands.h"
#include "cli/commands/tune/trade_off.h"
#include "cli/support/loading.h"
#include "cli/support/svg.h"
#include "cli/support/timing.h"
#include "cli/support/trials.h"
#include "policy/engine.h"

namespace sinew::cli {
namespace {

struct TuneArguments : TrialArguments {
  std::optional<double> rate;
  std::optional<double> budget_ms;
  Index runs = 3;
  std::string plot;
};

std::vector<std::string> flags_of(const TunedSetting& setting, const Options& options) {
  std::vector<std::string> flags = {"--precision", std::string(name_of(setting.precision))};
  if (!options.recipe.empty() && setting.precision != graph::Precision::f32) {
    flags.insert(flags.end(), {"--recipe", options.recipe});
  }
  if (setting.steps > 0) flags.insert(flags.end(), {"--steps", std::to_string(setting.steps)});
  for (const std::string& camera : setting.ignored_cameras) flags.insert(flags.end(), {"--ignore-camera", camera});
  return flags;
}

std::vector<TradeOff::Row> rank(const std::vector<TunedSetting>& settings, const Options& options) {
  std::vector<TradeOff::Row> rows;
  for (const TunedSetting& setting : settings) {
    rows.push_back({setting, quantile(setting.runs_ms, 0.5), flags_of(setting, options)});
  }
  std::ranges::sort(rows, {}, [](const TradeOff::Row& row) { return std::pair(row.median_ms, row.rms_error); });
  double least_error = std::numeric_limits<double>::infinity();
  for (TradeOff::Row& row : rows) {
    if (row.is_only_reference) continue;
    row.is_pareto_optimal = row.rms_error < least_error;
    least_error = std::min(least_error, row.rms_error);
  }
  return rows;
}

int run_tune(const TuneArguments& arguments) {
  prepare_backend(arguments);
  Trials trials(arguments);
  const Checkpoint& reference = trials.reference;
  const Options& options = trials.options;
  if (arguments.rate && reference.processing.ensemble_coefficient) {
    arguments.reporter().warn(
        fmt::format("--rate assumes an action queue; to run this policy's temporal ensembling on every step, give "
                    "--budget-ms {:.4g}",
                    1e3 / *arguments.rate));
  }
  trials.noises.resize(trials.judged_noises);
  const TuningJob job{arguments.checkpoint, options, std::move(trials.observations), trials.noises, arguments.runs};
  const std::string arithmetic = open_device(options)->arithmetic();
  const OtherPrograms others;
  const TradeOff trade_off{.subject = fmt::format("The latency and the error of {} on {} ({})", reference.model.name,
                                                  options.device == "cpu" ? cpu_name() : options.device, arithmetic),
                           .rows = rank(tune(reference, job), options),
                           .budget_ms = arguments.rate
                                            ? latency_budget_ms(reference.processing.horizon, *arguments.rate)
                                            : arguments.budget_ms,
                           .other_cpu_load = others.busy_cpus()};
  if (const TradeOff::Row* chosen = trade_off.chosen()) {
    warn_if_experimental(reference.model, chosen->precision, arguments.reporter());
  }

  if (arguments.json) {
    Report report = {{"model", reference.model.name}, {"cpu", cpu_name()},
                     {"device", options.device},      {"simd", arithmetic},
                     {"observations", trials.names},  {"reference_steps", reference.model.steps}};
    report.update(report_of(trade_off));
    print_json(report);
  } else {
    print_trade_off(trade_off);
    if (!trials.sampling_note.empty()) print_field("Frames", "{}", trials.sampling_note);
  }
  if (!arguments.plot.empty()) write_file(arguments.plot, plot_trade_off(trade_off));
  return status_of(!trade_off.budget_ms || trade_off.chosen() != nullptr);
}

}  // namespace

void add_tune_command(CLI::App& app, Invocation& invocation) {
  const auto [command, arguments] = add_command(
      app, invocation, run_tune,
      {.name = "tune",
       .summary = "Find the most accurate setting that is fast enough on this machine.",
       .details = "The command tries each precision, fewer denoising steps, and leaving out each optional camera. It "
                  "reports the latency of every setting, and how much the setting changes the actions. If you give "
                  "--precision or --steps, no other value is tried. The exit status is 1 if no setting is fast enough.",
       .examples = {"sinew tune CHECKPOINT --dataset DIR --rate 30 --plot tune.svg",
                    "sinew tune CHECKPOINT --observation a.json b.json --budget-ms 200"}});
  add_trial_flags(command, arguments);
  add_policy_flags(command, arguments);
  CLI::Option* rate = add_number(command, "--rate", arguments.rate, 0.001, 1e6,
                                 "Choose a setting that can supply this many actions per second, if each chunk is "
                                 "computed while the robot executes the previous one.")
                          ->type_name("HZ");
  add_number(command, "--budget-ms", arguments.budget_ms, 1e-6, 1e12,
             "Choose a setting whose median latency is at most this many milliseconds.")
      ->type_name("MS")
      ->excludes(rate);
  add_number<Index>(command, "--runs", arguments.runs, 1, 1'000'000,
                    "Time each setting at least this many times, and once for each observation. The default is 3.");
  add_text(command, "--plot", arguments.plot, "TUNE.svg", "Save a plot of the error against the latency.")
      ->each(check_plot_name);
  add_noise_flags(command, arguments);
}

}  // namespace sinew::cli
