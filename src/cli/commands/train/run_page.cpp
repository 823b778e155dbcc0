// One HTML page with a run's curves. It needs no script and no other file.
#include <fmt/ranges.h>

#include <cmath>

#include "base/text.h"
#include "cli/commands/train/train.h"
#include "cli/support/svg.h"
#include "train/own_files.h"

namespace sinew::cli {
namespace {

constexpr const char* kPageMark = R"(<meta name="generator" content="sinew train">)";
constexpr double kChartWidth = 440;
constexpr double kChartHeight = 200;

struct ChartLine {
  const char* tag;
  const char* label;
  const char* colour;
  bool is_noisy = false;  ///< A noisy line is drawn faintly, under its moving average.
};

struct Chart {
  const char* title;
  std::vector<ChartLine> lines;
  bool is_logarithmic = false;
};

/// Maps steps and values to a chart's pixels.
class ChartAxes {
 public:
  ChartAxes(const std::vector<double>& values, Index steps, bool is_logarithmic)
      : steps_(static_cast<double>(steps)), is_logarithmic_(is_logarithmic && std::ranges::min(values) > 0) {
    low_ = is_logarithmic_ ? scaled(std::ranges::min(values)) : 0;
    high_ = scaled(std::ranges::max(values));
    const double margin = high_ > low_ ? (high_ - low_) / 20 : 1;
    high_ += margin;
    low_ -= is_logarithmic_ ? margin : 0;
  }

  double x(double step) const { return step / steps_ * kChartWidth; }
  double y(double value) const { return (high_ - scaled(value)) / (high_ - low_) * kChartHeight; }

  std::string grid() const {
    std::string svg;
    for (const double share : {0.0, 0.25, 0.5, 0.75, 1.0}) {
      const double level = std::lerp(low_, high_, share);
      svg += fmt::format(
          R"(<path d="M0 {0:.1f}H{1}" stroke="#e4e8ec"/><text x="-6" y="{0:.1f}" dy="4" text-anchor="end">{2:.3g}</text>)",
          (1 - share) * kChartHeight, kChartWidth, is_logarithmic_ ? std::exp(level) : level);
      const double step = std::round(share * steps_);
      svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{:.0f}</text>)", x(step), kChartHeight + 16,
                         step);
    }
    return svg;
  }

 private:
  double scaled(double value) const { return is_logarithmic_ ? std::log(value) : value; }

  double steps_;
  bool is_logarithmic_;
  double low_ = 0;
  double high_ = 0;
};

std::string draw_line(const train::Curve& curve, const ChartLine& line, const ChartAxes& axes) {
  const auto points = [&](Index reach) {
    std::string all;
    for (Index i = 0; i < std::ssize(curve); ++i) {
      const Index own = std::min({reach, i, std::ssize(curve) - 1 - i});
      const double mean = train::joined(std::span(curve).subspan(i - own, 2 * own + 1)).mean;
      all += fmt::format("{:.1f},{:.1f} ", axes.x(static_cast<double>(curve[i].last_step)), axes.y(mean));
    }
    return all;
  };
  std::string svg = fmt::format(R"(<g stroke="{0}" color="{0}" fill="none">)", line.colour);
  if (line.is_noisy) svg += fmt::format(R"(<polyline points="{}" opacity=".2"/>)", points(0));
  svg += fmt::format(R"(<polyline points="{}" stroke-width="2"/>)", points(line.is_noisy ? std::ssize(curve) / 40 : 0));
  constexpr std::size_t kMostDots = 60;
  for (const train::Stretch& point : curve.size() <= (line.is_noisy ? 1 : kMostDots) ? curve : train::Curve()) {
    svg += fmt::format(
        R"(<circle cx="{:.1f}" cy="{:.1f}" r="3" fill="currentColor"><title>{:.4g} at step {}</title></circle>)",
        axes.x(static_cast<double>(point.last_step)), axes.y(point.mean), point.mean, point.last_step);
  }
  return svg + "</g>";
}

std::string draw_chart(const Chart& chart, const train::Position& at, Index steps) {
  const std::map<std::string, train::Curve>& curves = at.history.curves;
  std::vector<ChartLine> lines = chart.lines;
  std::erase_if(lines, [&](const ChartLine& line) { return !curves.contains(line.tag); });
  std::vector<double> values;
  for (const ChartLine& line : lines) {
    for (const train::Stretch& point : curves.at(line.tag)) values.push_back(point.mean);
  }
  if (values.empty()) return "";
  const ChartAxes axes(values, steps, chart.is_logarithmic);
  std::string legend;
  std::string svg = axes.grid();
  if (at.best) {
    svg += fmt::format(R"(<path d="M{:.1f} 0V{}" stroke="#1a7f37" stroke-dasharray="4"/>)",
                       axes.x(static_cast<double>(at.best->step)), kChartHeight);
  }
  for (const ChartLine& line : lines) {
    svg += draw_line(curves.at(line.tag), line, axes);
    if (lines.size() > 1) legend += fmt::format(R"( <span style="color:{}">● {}</span>)", line.colour, line.label);
  }
  return fmt::format(
      R"(<figure><figcaption><b>{0}</b>{1}</figcaption><svg viewBox="-64 -8 {2} {3}" role="img" aria-label="{0}">{4}<text x="{5}" y="{6}" text-anchor="middle">step</text></svg></figure>
)",
      chart.title, legend, kChartWidth + 88, kChartHeight + 44, svg, kChartWidth / 2, kChartHeight + 32);
}

std::string describe_run(const train::Job& job, const train::Position& at) {
  constexpr Index kLongest = 400;
  std::string rows;
  const auto add = [&](const char* label, const std::string& text) {
    rows += fmt::format("<tr><th>{}<td>{}\n", label, caption(as_utf8(text), kLongest));
  };
  add("Progress", fmt::format("{} of {} steps, with {} samples in each", at.step, job.settings.steps, at.total_batch));
  if (at.best && at.latest) {
    add("Best checkpoint",
        fmt::format("Step {}, at the dashed line. Its validation loss is {:.4g}, and the latest is {:.4g}.",
                    at.best->step, at.best->loss, at.latest->loss));
  }
  add("Model",
      fmt::format("{} in the mode {}, from {}", job.policy.model.name, job.settings.mode, job.base.folder.string()));
  add("Data", fmt::format("Episodes: {} for training and {} for validation, from {}", job.episodes.training.episodes(),
                          job.episodes.validation.episodes(), fmt::join(job.settings.datasets, ", ")));
  return rows;
}

}  // namespace

Path page_file(const train::Settings& settings) { return Path(settings.output) / "report.html"; }

bool save_page(const train::Job& job, const train::Position& position) {
  if (!train::may_replace(page_file(job.settings), {kPageMark}, job.reporter)) return false;
  constexpr const char* kTraining = "#0969da";
  constexpr const char* kHeldOut = "#bc4c00";
  const std::vector<Chart> charts = {
      {"Loss", {{"train/loss", "training", kTraining, true}, {"validation/loss", "validation", kHeldOut}}, true},
      {"Mean squared action error, in robot units", {{"validation/action_error", "", kHeldOut}}, true},
      {"Success rate in simulation", {{"evaluation/success_rate", "", kHeldOut}}},
      {"Gradient norm", {{"train/gradient_norm", "", kTraining, true}}, true},
      {"Learning rate", {{"train/learning_rate", "", kTraining}}},
      {"Samples per second", {{"speed/samples_per_second", "", kTraining, true}}}};
  std::string figures;
  for (const Chart& chart : charts) figures += draw_chart(chart, position, job.settings.steps);
  write_file(page_file(job.settings), fmt::format(R"(<!doctype html>
<html lang="en"><meta charset="utf-8">{}<meta name="viewport" content="width=device-width">
<title>Training run</title>
<style>
body {{ font: 15px/1.5 sans-serif; color: #1f2328; background: white; max-width: 1120px; margin: 24px auto; padding: 0 16px }}
th {{ text-align: left; vertical-align: top; padding-right: 20px; white-space: nowrap }}
td {{ overflow-wrap: anywhere }}
main {{ display: grid; grid-template-columns: repeat(auto-fit, minmax(min(440px, 100%), 1fr)); gap: 20px; margin-top: 24px }}
figure {{ margin: 0 }}
svg {{ font-size: 11px; fill: #59636e }}
</style>
<h1>Training run</h1>
<table>{}</table>
<main>{}</main>
)",
                                                  kPageMark, describe_run(job, position), figures));
  return true;
}

}  // namespace sinew::cli
