#include <cmath>

#include "cli/commands/tune/trade_off.h"
#include "cli/support/svg.h"
#include "graph/precision.h"

namespace sinew::cli {
namespace {

constexpr double kLeft = 80;
constexpr double kRight = 620;
constexpr double kTop = 80;
constexpr double kBottom = 440;
/// An error of zero has no place on a logarithmic axis, so it gets a line of its own, this far below.
constexpr double kZeroGap = 40;
/// Settings that are not worth choosing are pale, so that the others stand out where the markers overlap.
constexpr double kPale = 0.35;

std::string_view colour_of(graph::Precision precision) {
  if (precision == graph::Precision::f32) return "#0969da";
  if (precision == graph::Precision::bf16) return "#1a7f37";
  return precision == graph::Precision::int8 ? "#bc4c00" : "#8250df";
}

class Axes {
 public:
  explicit Axes(const TradeOff& trade_off) : slowest_(trade_off.rows.back().median_ms) {
    std::vector<double> powers;
    for (const TradeOff::Row& row : trade_off.rows) {
      if (std::isnormal(row.rms_error)) powers.push_back(std::log10(row.rms_error));
    }
    if (powers.empty()) return;
    lowest_ = static_cast<int>(std::floor(std::ranges::min(powers)));
    highest_ = static_cast<int>(std::floor(std::ranges::max(powers))) + 1;
  }

  double x(double ms) const { return std::lerp(kLeft, kRight, ms / (1.1 * slowest_)); }
  double y(double error) const {
    if (error == 0) return kBottom;
    return std::lerp(kBottom - kZeroGap, kTop, (std::log10(error) - lowest_) / (highest_ - lowest_));
  }

  std::string grid() const {
    std::string svg;
    for (int power = lowest_ - 1; power <= highest_; ++power) {
      const double error = power < lowest_ ? 0 : std::pow(10, power);
      svg += fmt::format(
          R"(<path d="M{} {:.1f}H{}" stroke="#d0d7de"/><text x="{}" y="{:.1f}" text-anchor="end">{:g}</text>)", kLeft,
          y(error), kRight, kLeft - 8, y(error) + 4, error);
    }
    const double decade = std::pow(10, std::floor(std::log10(slowest_)));
    const double step = decade / (slowest_ < 2 * decade ? 5 : (slowest_ < 5 * decade ? 2 : 1));
    for (int tick = 0; x(tick * step) <= kRight; ++tick) {
      svg += fmt::format(
          R"(<path d="M{0:.1f} {1}V{2}" stroke="#eaeef2"/><text x="{0:.1f}" y="{3}" text-anchor="middle">{4:g}</text>)",
          x(tick * step), kTop, kBottom, kBottom + 22, tick * step);
    }
    return svg + fmt::format(R"svg(<text x="{}" y="{}" text-anchor="middle">Median latency (ms)</text>
<text transform="translate(24,{}) rotate(-90)" text-anchor="middle">RMS error of the normalised actions</text>
)svg",
                             (kLeft + kRight) / 2, kBottom + 44, (kTop + kBottom) / 2);
  }

 private:
  double slowest_;
  int lowest_ = -3;  ///< The error axis runs between these two powers of ten.
  int highest_ = 0;
};

/// A hollow marker stands for a setting that ignores a camera.
std::string marker(double x, double y, std::string_view colour, bool is_hollow, std::string_view number) {
  return fmt::format(R"(<circle cx="{0:.1f}" cy="{1:.1f}" r="8" stroke="{2}" fill="{3}"/>)"
                     R"(<text x="{0:.1f}" y="{4:.1f}" text-anchor="middle" font-size="9" fill="{5}">{6}</text>)",
                     x, y, colour, is_hollow ? "white" : colour, y + 3, is_hollow ? colour : "white", number);
}

std::string ring(double x, double y) {
  return fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="12" fill="none" stroke="#cf222e" stroke-width="2"/>)", x, y);
}

std::string legend(const TradeOff& trade_off) {
  constexpr double kX = kRight + 30;
  constexpr std::string_view kGrey = "#57606a";
  std::string svg;
  double y = kTop;
  const auto add = [&](const std::string& symbol, std::string_view meaning) {
    svg += fmt::format(R"({}<text x="{}" y="{}">{}</text>)", symbol, kX + 18, y + 4, meaning);
    y += 26;
  };
  std::set<graph::Precision> precisions;
  for (const TradeOff::Row& row : trade_off.rows) precisions.insert(row.precision);
  for (const graph::Precision one : precisions) add(marker(kX, y, colour_of(one), false, ""), name_of(one));
  if (trade_off.rows[0].steps > 0) add(marker(kX, y, kGrey, false, "5"), "Denoising steps");
  if (std::ranges::any_of(trade_off.rows, [](const TradeOff::Row& row) { return !row.ignored_cameras.empty(); })) {
    add(marker(kX, y, kGrey, true, ""), "A camera is ignored");
  }
  add(fmt::format(R"(<g opacity="{}">{}</g>)", kPale, marker(kX, y, kGrey, false, "")), "Outdone, or ruled out");
  add(fmt::format(R"(<path d="M{} {}h20" stroke="#8c959f"/>)", kX - 10, y), "Best error for the time");
  if (trade_off.chosen() != nullptr) add(ring(kX, y), "Best within the budget");
  return svg;
}

}  // namespace

std::string plot_trade_off(const TradeOff& trade_off) {
  const Axes axes(trade_off);
  std::string svg = axes.grid();
  if (const double x = axes.x(trade_off.budget_ms.value_or(INFINITY)); x <= kRight) {
    svg += fmt::format(R"(<path d="M{0:.1f} {1}V{2}" stroke="#cf222e" stroke-dasharray="5 4"/>)"
                       R"(<text x="{0:.1f}" y="{3}" text-anchor="middle" fill="#cf222e">Budget</text>)",
                       x, kTop, kBottom, kTop - 6);
  }
  const auto marker_of = [&](const TradeOff::Row& row) {
    return marker(axes.x(row.median_ms), axes.y(row.rms_error), colour_of(row.precision), !row.ignored_cameras.empty(),
                  row.steps > 0 ? std::to_string(row.steps) : "");
  };
  std::string front;
  std::string markers;
  std::string outdone;
  for (const TradeOff::Row& row : trade_off.rows) {
    if (!std::isfinite(row.rms_error)) continue;
    const double x = axes.x(row.median_ms);
    const double y = axes.y(row.rms_error);
    if (row.is_pareto_optimal) {
      front += front.empty() ? fmt::format("M{:.1f} {:.1f}", x, y) : fmt::format("H{:.1f}V{:.1f}", x, y);
    }
    (row.is_pareto_optimal ? markers : outdone) += marker_of(row) + "\n";
  }
  svg += fmt::format(R"(<g opacity="{}">{}</g><path d="{}" fill="none" stroke="#8c959f"/>{})", kPale, outdone, front,
                     markers);
  if (const TradeOff::Row* chosen = trade_off.chosen()) {
    // Another marker may have covered the chosen one.
    svg += marker_of(*chosen) + ring(axes.x(chosen->median_ms), axes.y(chosen->rms_error));
    svg += fmt::format(R"(<text x="20" y="{}" fill="#cf222e">Use {}</text>)", kBottom + 72,
                       caption(chosen->command_line(), 120));
  }
  return svg_page(820, 530, "Action error against latency", caption(trade_off.subject, 130), svg + legend(trade_off));
}

}  // namespace sinew::cli
