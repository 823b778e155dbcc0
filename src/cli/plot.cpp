#include "cli/plot.h"

#include <fmt/format.h>

#include "base/numbers.h"
#include "base/text.h"

namespace sinew::cli {
namespace {

constexpr Index kColumns = 2;
constexpr Index kCellWidth = 440;
constexpr Index kCellHeight = 140;
constexpr Index kHeader = 64;
constexpr double kWidth = 350;
constexpr double kHeight = 90;

/// One line of at most 130 characters, as XML text.
std::string caption(std::string_view text) {
  std::string line;
  for (Index count = 0; !text.empty() && count < 130; ++count) {
    const std::string_view character = text.substr(0, utf8_length(text[0]));
    text.remove_prefix(character.size());
    const bool forbidden = static_cast<std::uint8_t>(character[0]) < ' ' || is_one_of(character, {"\ufffe", "\uffff"});
    line += forbidden ? " " : character;
  }
  return replace_all(replace_all(replace_all(line, "&", "&amp;"), "<", "&lt;"), ">", "&gt;") +
         (text.empty() ? "" : "…");
}

std::string panel(const Actions& actions, Index dim) {
  std::vector<double> values;
  for (Index step = 0; step < actions.horizon; ++step) values.push_back(actions.values[step * actions.dim + dim]);
  const auto [low, high] = std::ranges::minmax(values);
  std::string points;
  for (Index step = 0; step < actions.horizon; ++step) {
    const double x = static_cast<double>(step) / std::max(1, actions.horizon - 1);
    const double y = high > low ? (high - values[step]) / (high - low) : 0.5;
    points += fmt::format("{:.1f},{:.1f} ", x * kWidth, y * kHeight);
  }
  return fmt::format(R"svg(<g transform="translate({left},{top})">
<text y="-7" font-weight="bold">action[{dim}]</text>
<rect width="{width}" height="{height}" fill="#f6f8fa" stroke="#d0d7de"/>
<polyline points="{points}" fill="none" stroke="#0969da" stroke-width="1.5" marker-start="url(#dot)"/>
<text x="-6" y="9" text-anchor="end">{high:.4g}</text><text x="-6" y="{height}" text-anchor="end">{low:.4g}</text>
<text y="{below}">0</text><text x="{width}" y="{below}" text-anchor="end">step {last}</text>
</g>
)svg",
                     fmt::arg("left", 70 + dim % kColumns * kCellWidth),
                     fmt::arg("top", kHeader + 20 + dim / kColumns * kCellHeight), fmt::arg("dim", dim),
                     fmt::arg("width", kWidth), fmt::arg("height", kHeight), fmt::arg("points", points),
                     fmt::arg("high", high), fmt::arg("low", low), fmt::arg("below", kHeight + 14),
                     fmt::arg("last", actions.horizon - 1));
}

}  // namespace

std::string plot_chunk(const Actions& actions, std::string_view prompt) {
  std::string svg = fmt::format(
      R"svg(<svg xmlns="http://www.w3.org/2000/svg" width="{}" height="{}" font-family="sans-serif" font-size="11" fill="#1f2328">
<marker id="dot" overflow="visible"><circle r="1.5" fill="#0969da"/></marker>
<rect width="100%" height="100%" fill="white"/>
<text x="20" y="28" font-size="16" font-weight="bold">Action chunk, in robot units</text>
<text x="20" y="48">{}</text>
)svg",
      kColumns * kCellWidth, kHeader + ceil_div(actions.dim, kColumns) * kCellHeight, caption(prompt));
  for (Index dim = 0; dim < actions.dim; ++dim) svg += panel(actions, dim);
  return svg + "</svg>\n";
}

}  // namespace sinew::cli
