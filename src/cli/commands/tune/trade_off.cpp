#include "cli/commands/tune/trade_off.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "cli/support/timing.h"
#include "policy/verifier.h"

namespace sinew::cli {
namespace {

/// Quotes a word if a shell would otherwise change it.
std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.' || c == '/';
  };
  return std::ranges::all_of(word, is_plain) ? word : "'" + replace_all(word, "'", R"('\'')") + "'";
}

Report report_of(const TradeOff::Row& row) {
  return {{"precision", name_of(row.precision)},         {"steps", row.steps},
          {"ignored_cameras", row.ignored_cameras},      {"median_ms", row.median_ms},
          {"slowest_ms", std::ranges::max(row.runs_ms)}, {"rms_error", row.rms_error},
          {"pareto_optimal", row.is_pareto_optimal},     {"flags", row.flags}};
}

void print_choice(const TradeOff& trade_off, double budget_ms) {
  print_field("Budget", "{:.5g} ms for each call", budget_ms);
  const TradeOff::Row* chosen = trade_off.chosen();
  if (chosen == nullptr) {
    const auto fastest = std::ranges::find(trade_off.rows, false, &TradeOff::Row::is_only_reference);
    return print_field("FAIL", "no setting is fast enough; the fastest takes {:.1f} ms", fastest->median_ms);
  }
  print_field("Use", "{}", chosen->command_line());
  if (const double slowest = std::ranges::max(chosen->runs_ms); slowest > budget_ms) {
    print_field("Note", "one call took {:.1f} ms, which is over the budget", slowest);
  }
  if (const double limit = default_tolerance(chosen->precision); chosen->rms_error > limit) {
    print_field("Note", "the error is above the usual limit of {}, so test this setting before it moves a robot",
                limit);
  }
}

}  // namespace

std::string TradeOff::Row::command_line() const {
  std::vector<std::string> words(flags.size());
  std::ranges::transform(flags, words.begin(), shell_word);
  return fmt::format("{}", fmt::join(words, " "));
}

const TradeOff::Row* TradeOff::chosen() const {
  const Row* best = nullptr;
  for (const Row& row : rows) {
    if (budget_ms && row.median_ms <= *budget_ms && row.is_pareto_optimal) best = &row;
  }
  return best;
}

void print_trade_off(const TradeOff& trade_off) {
  fmt::print(
      "{}.\nThe error is the root mean square difference of the normalised actions from the checkpoint's own setting "
      "in f32.\n"
      "A star marks each setting that is more accurate than all faster ones.\n\n  {:>10}{:>10}  Flags\n",
      trade_off.subject, "Median ms", "Error");
  for (const TradeOff::Row& row : trade_off.rows) {
    fmt::print("{} {:10.1f}{:10.5f}  {}{}\n", row.is_pareto_optimal ? '*' : ' ', row.median_ms, row.rms_error,
               row.command_line(), row.is_only_reference ? " (only the reference)" : "");
  }
  fmt::print("\n");
  print_other_load(trade_off.other_cpu_load);
  if (trade_off.budget_ms) return print_choice(trade_off, *trade_off.budget_ms);
  fmt::print("Add --rate HZ or --budget-ms MS to choose a setting, and --plot FILE.svg to draw this table.\n");
}

Report report_of(const TradeOff& trade_off) {
  const TradeOff::Row* chosen = trade_off.chosen();
  Report report = {{"budget_ms", trade_off.budget_ms ? Report(*trade_off.budget_ms) : Report()},
                   {"chosen", chosen != nullptr ? report_of(*chosen) : Report()},
                   {"other_cpu_load", trade_off.other_cpu_load}};
  for (const TradeOff::Row& row : trade_off.rows) report["settings"].push_back(report_of(row));
  return report;
}

}  // namespace sinew::cli
