// The results of `sinew tune`, and the ways of showing them.
#pragma once

#include <optional>

#include "cli/support/report.h"
#include "policy/tuner.h"

namespace sinew::cli {

struct TradeOff {
  struct Row : TunedSetting {
    double median_ms;
    std::vector<std::string> flags;  ///< These flags select the setting.
    bool is_pareto_optimal = false;  ///< No other setting is both as fast and more accurate.

    std::string command_line() const;
  };

  std::string subject;    ///< Names the model and the hardware.
  std::vector<Row> rows;  ///< The fastest comes first.
  std::optional<double> budget_ms;
  double other_cpu_load;  ///< Other programs kept this many CPUs busy.

  /// Returns the most accurate setting within the budget, or null if there is none.
  const Row* chosen() const;
};

void print_trade_off(const TradeOff& trade_off);
Report report_of(const TradeOff& trade_off);
/// Returns an SVG plot of the error against the latency.
std::string plot_trade_off(const TradeOff& trade_off);

}  // namespace sinew::cli
