#include <fmt/ranges.h>

#include "cli/plot.h"
#include "cli/profiling.h"
#include "cli/report.h"
#include "cli/request.h"
#include "cli/terminal.h"

namespace sinew::cli {

void infer(const Arguments& arguments) {
  Profiling profiling(arguments, "inference");
  Request request(arguments);
  const auto [inputs, actions] = [&] {
    const trace::Step step;
    const Inputs prepared = request.prepare(request.observation());
    return std::pair(prepared, request.run(prepared));
  }();
  profiling.conclude();
  request.save(actions);
  if (!arguments.plot.empty()) write_file(arguments.plot, plot_chunk(actions, inputs.frame.prompt));

  const std::vector<std::vector<float>> rows = rows_of(actions);
  if (arguments.json) {
    print_json({{"horizon", actions.horizon},
                {"action_dim", actions.dim},
                {"prompt", inputs.frame.prompt},
                {"tokens", inputs.tokens},
                {"actions", rows}});
  } else if (arguments.output.empty()) {
    for (const auto& row : rows) fmt::print("{:12.6f}\n", fmt::join(row, " "));
  } else {
    note(fmt::format("Saved {} actions of {} values to {}\n", actions.horizon, actions.dim, arguments.output));
  }
}

}  // namespace sinew::cli
