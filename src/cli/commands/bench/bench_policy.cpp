#include <numeric>

#include "backends/registry.h"
#include "base/thread_pool.h"
#include "cli/commands/bench/bench.h"
#include "cli/support/profiling.h"
#include "cli/support/relative_error.h"
#include "cli/support/report.h"
#include "cli/support/timing.h"
#include "processing/noise.h"
#include "runtime/ceilings.h"

namespace sinew::cli {
namespace {

/// Says what differs from one call to the next.
enum class Change : std::uint8_t { nothing, state, state_and_one_image };

struct Runs {
  std::vector<double> ms;
  std::vector<std::size_t> tokens;
  std::vector<Runner::StageSeconds> stages;
  Observation observation;  ///< This and the actions are from the last run.
  Actions actions;
  bool repeats_exactly = true;
  Reuse reuse;

  double median_ms() const { return quantile(ms, 0.5); }
};

/// Moves the state far enough to change the digits in π0.5's prompt, and so the prompt's length.
void move_state(std::vector<float>& state, int run) {
  float reach = 0.1F;
  for (const float value : state) reach = std::max(reach, std::abs(value));
  std::ranges::transform(state, gaussian_noise(run, std::ssize(state)), state.begin(),
                         [reach](float value, float step) { return value + step * reach / 2; });
}

Observation changed(Observation observation, Change change, const std::string& camera, int run) {
  if (change == Change::nothing) return observation;
  move_state(observation.state, run);
  for (auto& [name, group] : observation.state_groups) move_state(group, run);
  if (change == Change::state || camera.empty()) return observation;
  for (std::uint8_t& level : observation.images.at(camera).rgb) level += run;
  return observation;
}

Runs time_runs(Request& request, const BenchArguments& arguments, Change change, SessionCache* cache,
               const std::string& task, const std::function<void(double ms)>& after_each = {}) {
  const Reporter reporter = arguments.reporter();
  const std::vector<CameraView> views = request.prepare(request.observation()).views;
  const auto is_given = [&](const CameraView& view) { return request.observation().images.contains(view.camera); };
  const auto first = std::ranges::find_if(views, is_given);
  const std::string camera = first != views.end() ? first->camera : "";
  // The user's own observation has been checked. The changed ones are not their doing.
  if (change != Change::nothing) request.engine().own_guard().mute();
  const int warmup = std::max(arguments.warmup, cache != nullptr ? 1 : 0);
  Runs runs;
  reporter.progress(task, 0);
  for (int run = 0; run < warmup + arguments.runs; ++run) {
    const Observation& observation = runs.observation = changed(request.observation(), change, camera, run);
    const Stopwatch watch;
    std::optional<trace::Step> step;
    if (run >= warmup) step.emplace();
    Inputs inputs = request.prepare(observation);
    const std::size_t tokens = inputs.tokens.size();
    const Actions before = std::exchange(runs.actions, request.run(inputs, cache));
    step.reset();
    if (run >= warmup) {
      runs.ms.push_back(1e3 * watch.seconds());
      runs.tokens.push_back(tokens);
      if (const auto stages = request.engine().last_stage_seconds()) runs.stages.push_back(*stages);
      if (after_each) after_each(runs.ms.back());
    }
    if (run > 0 && before.values != runs.actions.values) runs.repeats_exactly = false;
    reporter.progress(task, (run + 1.0) / (warmup + arguments.runs));
  }
  if (cache != nullptr) runs.reuse = cache->reuse;
  return runs;
}

Report time_sessions(Request& request, const BenchArguments& arguments) {
  Report report;
  SessionCache cache;
  for (const auto& [key, change] : {std::pair("state", Change::state), {"one_image", Change::state_and_one_image}}) {
    const Runs runs = time_runs(request, arguments, change, &cache, "Timing a session");
    const Actions fresh = request.run(request.prepare(runs.observation));
    report[key] = {{"median_ms", runs.median_ms()},
                   {"reused_cameras", runs.reuse.cameras},
                   {"reused_prefix", runs.reuse.prefix},
                   {"relative_error", relative_error(runs.actions, fresh.values, /*has_noise=*/false)}};
  }
  return report;
}

Report predict_latencies(Request& request, const BenchArguments& arguments, ThreadPool& pool) {
  // This is an assumption. It allows for about twenty transfers of a cache line from one core to another.
  constexpr double kBarrierSeconds = 3e-6;
  Report predictions;
  for (const int cores : arguments.predicted_cores) {
    arguments.reporter().progress("Recording tasks", static_cast<double>(predictions.size()) /
                                                         static_cast<double>(arguments.predicted_cores.size()));
    const TaskGraph tasks = pool.record(cores, [&] { request.run(request.prepare(request.observation()), nullptr); });
    predictions.push_back(
        {{"cores", cores},
         {"predicted_ms", 1e3 * predict_seconds(tasks, kBarrierSeconds)},
         {"barriers", std::ranges::count_if(tasks.jobs, [](const auto& job) { return job.size() > 1; })}});
  }
  arguments.reporter().progress("Recording tasks", 1);
  return predictions;
}

Report stage_medians(const std::vector<Runner::StageSeconds>& stages) {
  const auto median_ms = [&](double Runner::StageSeconds::* stage) {
    std::vector<double> seconds(stages.size());
    std::ranges::transform(stages, seconds.begin(), stage);
    return 1e3 * quantile(seconds, 0.5);
  };
  return {{"vision", median_ms(&Runner::StageSeconds::vision)},
          {"prefix", median_ms(&Runner::StageSeconds::prefix)},
          {"denoising", median_ms(&Runner::StageSeconds::denoising)}};
}

void print_timings(const Report& r) {
  const auto text = [&](const char* key) { return r[key].get<std::string>(); };
  const auto number = [&](const char* key) { return r[key].get<double>(); };
  const auto [fewest, most] = std::ranges::minmax(r["runs_tokens"].get<std::vector<int>>());
  print_field("Model", "{}; cameras: {}, prompt tokens: {}, steps: {}", text("model"), number("cameras"),
              fewest == most ? std::to_string(most) : fmt::format("{} to {}", fewest, most), number("steps"));
  const bool has_no_roofline = !r.contains("peak_gflops");
  if (has_no_roofline) {
    print_field("Machine", "{}, through PyTorch {}, {}; {}", text(text("device") == "cpu" ? "cpu" : "device_name"),
                text("pytorch"), text("precision"), r["captured"].get<bool>() ? "captured" : "eager");
  } else {
    print_field("Machine", "{}, {}, {}; threads: {}", text("cpu"), text("simd"), text("precision"), number("threads"));
  }
  print_field("Time", "median {:.1f} ms, p99 {:.1f} ms; runs: {}", number("median_ms"), number("p99_ms"),
              r["runs_ms"].size());
  if (r.contains("stages_ms")) {
    const auto stage = [&](const char* name) { return r["stages_ms"][name].get<double>(); };
    if (number("steps") > 0) {
      print_field("Stages", "vision {:.1f} ms, prefix {:.1f} ms, denoising {:.1f} ms", stage("vision"), stage("prefix"),
                  stage("denoising"));
    } else {
      print_field("Stages", "vision {:.1f} ms, transformer {:.1f} ms", stage("vision"),
                  stage("prefix") + stage("denoising"));
    }
  }
  if (has_no_roofline) {
    print_field("Arithmetic", "{:.2f} GFLOP, at {:.1f} GFLOP/s", number("gflop"),
                1e3 * number("gflop") / number("median_ms"));
  } else {
    print_field("Arithmetic", "{0:.2f} {4}, at {1:.0f}% of the measured {2} peak of {3:.1f} {4}/s", number("gflop"),
                100 * number("share_of_peak"), text("precision"), number("peak_gflops"),
                text("precision") == "int8" ? "GOP" : "GFLOP");
    print_field("Roofline", "the matmuls need at least {:.1f} ms on this hardware, which is {:.0f}% of the median",
                number("roofline_ms"), 100 * number("share_of_roofline"));
    print_field("Steadiness", "the machine averaged {:.0f}% of the best speed that it reached during this benchmark",
                100 * number("mean_peak_gflops") / number("peak_gflops"));
  }
  print_other_load(number("other_cpu_load"));
  print_field("Loading", "{:.0f} ms", number("load_ms"));
  print_field("Peak memory", "{:.0f} MB", number("peak_rss_mb"));
  for (const Report& prediction : r.value("predictions", Report())) {
    print_field("Prediction", "{:.1f} ms on {} of these cores, if memory keeps up; this was not measured",
                prediction["predicted_ms"].get<double>(), prediction["cores"].get<int>());
  }
  if (!r.contains("incremental")) return;
  for (const auto& [key, what] : {std::pair("state", "the state"), {"one_image", "the state and one image"}}) {
    const Report& runs = r["incremental"][key];
    print_field("In a session", "median {:.1f} ms when only {} changed; cameras reused: {}{}",
                runs["median_ms"].get<double>(), what, runs["reused_cameras"].get<int>(),
                runs["reused_prefix"].get<bool>() ? ", and the prefix" : "");
  }
}

Report report_of(const DeviceStatus& status) {
  return {{"device_name", status.name},         {"pytorch", status.pytorch_version}, {"threads", status.threads},
          {"buckets", status.buckets},          {"captured", status.is_captured},    {"fused", status.fused_operators},
          {"dropped", status.dropped_operators}};
}

}  // namespace

void bench_policy(const BenchArguments& arguments) {
  const Target target = target_of(arguments.options);
  const graph::Precision precision = target.precision;
  if (!target.backend.runs_in_stages && !arguments.predicted_cores.empty()) {
    fail("--predict-cores is for the cpu back end, whose threads Sinew runs itself");
  }
  Profiling profiling(arguments, "inference");
  const Stopwatch loading;
  Request request(arguments);
  const double load_ms = 1e3 * loading.seconds();
  const Engine& engine = request.engine();
  const Inputs inputs = request.prepare(request.observation());

  // A shared machine's speed drifts, so its peak speed is measured again after each long run.
  Roofline* roofline = engine.device().roofline();
  Rate peak = roofline != nullptr ? roofline->measure_peak(precision, 1, {}) : Rate();
  const auto try_peak = [&](double ms) {
    if (roofline != nullptr && ms > 200) peak = roofline->measure_peak(precision, ms / 1e4, peak);
  };
  const Change change = arguments.moving_state ? Change::state : Change::nothing;
  const OtherPrograms others;
  const Runs runs = time_runs(request, arguments, change, nullptr, "Timing", try_peak);
  const double other_cpu_load = others.busy_cpus();
  request.save(runs.actions);

  const double flops = engine.runner().count_flops(inputs);
  Report report = {{"median_ms", runs.median_ms()},
                   {"p99_ms", quantile(runs.ms, 0.99)},
                   {"peak_rss_mb", static_cast<double>(peak_resident_bytes()) / 1e6},
                   {"load_ms", load_ms},
                   {"other_cpu_load", other_cpu_load},
                   {"runs_ms", runs.ms},
                   {"runs_tokens", runs.tokens},
                   {"gflop", flops / 1e9},
                   {"model", engine.checkpoint().info().model},
                   {"cameras", inputs.views.size()},
                   {"tokens", inputs.tokens.size()},
                   {"steps", engine.checkpoint().model.steps},
                   {"cpu", cpu_name()},
                   {"device", arguments.options.device},
                   {"backend", target.backend.name},
                   {"precision", name_of(precision)}};
  if (change == Change::nothing) report["repeats_exactly"] = runs.repeats_exactly;
  if (!runs.stages.empty()) report["stages_ms"] = stage_medians(runs.stages);
  const DeviceStatus status = engine.runner().status();
  if (roofline == nullptr) {
    report.update(report_of(status));
  } else {
    const double bandwidth = roofline->measure_bandwidth(0.2);
    const std::vector<double> shortest =
        Ceilings(*roofline, bandwidth, 0.3, {{precision, peak.best}}).shortest_seconds(engine.runner(), inputs);
    const double shortest_ms = 1e3 * std::reduce(shortest.begin(), shortest.end());
    report.update({{"simd", status.simd},
                   {"threads", status.threads},
                   {"peak_gflops", peak.best / 1e9},
                   {"mean_peak_gflops", peak.mean() / 1e9},
                   {"share_of_peak", flops / (runs.median_ms() / 1e3) / peak.best},
                   {"bandwidth_gb_s", bandwidth / 1e9},
                   {"roofline_ms", shortest_ms},
                   {"share_of_roofline", shortest_ms / runs.median_ms()}});
    if (!arguments.predicted_cores.empty()) {
      report["predictions"] = predict_latencies(request, arguments, roofline->threads());
    }
  }
  if (arguments.incremental) report["incremental"] = time_sessions(request, arguments);
  profiling.conclude();
  arguments.json ? print_json(report) : print_timings(report);
}

}  // namespace sinew::cli
