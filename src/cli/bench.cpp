#include <chrono>
#include <fstream>

#include "base/memory.h"
#include "base/text.h"
#include "cli/report.h"
#include "cli/request.h"

namespace sinew::cli {
namespace {

using Clock = std::chrono::steady_clock;

double ms_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

/// Interpolated between the nearest two, as NumPy does.
double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  const double position = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], position - std::floor(position));
}

std::string cpu_name() {
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string line; std::getline(cpuinfo, line);) {
    if (line.starts_with("model name")) return std::string(strip(line.substr(line.find(':') + 1)));
  }
  return "unknown CPU";
}

}  // namespace

void bench(const Arguments& arguments) {
  const Clock::time_point started = Clock::now();
  Request request(arguments);
  const double load_ms = ms_since(started);
  cpu::Backend& backend = request.engine().backend();
  const Checkpoint& checkpoint = request.engine().checkpoint();
  const Inputs inputs = request.prepare();

  // A shared machine's speed drifts, so the peak is the best of before and after.
  double peak_flops = backend.measure_peak_flops();
  const Reporter reporter = reporter_of(arguments.options);
  const int total = arguments.warmup + arguments.runs;
  std::vector<double> runs_ms;
  Actions actions;
  reporter.progress("Timing", 0);
  for (int run = 0; run < total; ++run) {
    const Clock::time_point start = Clock::now();
    actions = request.run(request.prepare());
    if (run >= arguments.warmup) runs_ms.push_back(ms_since(start));
    reporter.progress("Timing", (run + 1.0) / total);
  }
  peak_flops = std::max(peak_flops, backend.measure_peak_flops());
  request.save(actions);

  const double median_ms = quantile(runs_ms, 0.5);
  const double p99_ms = quantile(runs_ms, 0.99);
  const double flops = graph::count_flops(checkpoint.model.graph, inputs.counts);
  const double share = flops / (median_ms / 1e3) / peak_flops;
  const double rss_mb = static_cast<double>(peak_resident_bytes()) / 1e6;
  if (arguments.json) {
    return print_json({{"median_ms", median_ms},
                       {"p99_ms", p99_ms},
                       {"peak_rss_mb", rss_mb},
                       {"load_ms", load_ms},
                       {"runs_ms", runs_ms},
                       {"gflop", flops / 1e9},
                       {"peak_gflops", peak_flops / 1e9},
                       {"share_of_peak", share},
                       {"model", checkpoint.info().model},
                       {"cameras", inputs.views.size()},
                       {"tokens", inputs.tokens.size()},
                       {"steps", checkpoint.model.steps},
                       {"cpu", cpu_name()},
                       {"simd", backend.simd()},
                       {"threads", backend.threads()},
                       {"precision", arguments.options.precision}});
  }
  print_field("Model", "{}; cameras: {}, prompt tokens: {}, steps: {}", checkpoint.info().model, inputs.views.size(),
              inputs.tokens.size(), checkpoint.model.steps);
  print_field("Machine", "{}, {}, {}; threads: {}", cpu_name(), backend.simd(), arguments.options.precision,
              backend.threads());
  print_field("Time", "median {:.1f} ms, p99 {:.1f} ms; runs: {}", median_ms, p99_ms, arguments.runs);
  print_field("Arithmetic", "{:.2f} GFLOP, at {:.0f}% of the measured peak of {:.1f} GFLOP/s", flops / 1e9, 100 * share,
              peak_flops / 1e9);
  print_field("Loading", "{:.0f} ms", load_ms);
  print_field("Peak memory", "{:.0f} MB", rss_mb);
}

}  // namespace sinew::cli
