#include "inspect/dump/diff.h"

#include "cli/commands/commands.h"
#include "cli/support/diff_report.h"

namespace sinew::cli {
namespace {

struct DiffArguments : CommandArguments {
  std::string expected;
  std::string actual;
  std::optional<double> tolerance;
  std::string output;
};

int run_diff(const DiffArguments& arguments) {
  if (!arguments.output.empty()) make_folder(arguments.output);
  const dump::Diff diff = dump::diff(arguments.expected, arguments.actual, arguments.tolerance, arguments.reporter());
  const std::string title = fmt::format("{} against {}", arguments.actual, arguments.expected);
  return status_of(report_diff(diff, title, arguments.output, arguments.json));
}

}  // namespace

void add_diff_command(CLI::App& app, Invocation& invocation) {
  const auto [command, arguments] =
      add_command(app, invocation, run_diff,
                  {.name = "diff",
                   .summary = "Find the first tensor that differs between two runs.",
                   .details = "The command compares two dumps. A dump records the inputs and outputs of each module of "
                              "a model. The --dump flag, Python's sinew.dump and Ascend's msprobe all write one. The "
                              "exit status is 1 if the dumps differ.",
                   .examples = {"sinew diff cpu-dump gpu-dump --output report"}});
  add_text(command, "EXPECTED", arguments.expected, "",
           "Give the dump that you trust, as its folder or as one dump.json.")
      ->required();
  add_text(command, "ACTUAL", arguments.actual, "", "Give the dump to check.")->required();
  add_json_flag(command, arguments);
  add_number(
      command, "--tolerance", arguments.tolerance, 0.0, 1e6,
      "Accept an error that is below this fraction of a tensor's L2 norm. The default depends on the precision.");
  add_text(command, "-o,--output", arguments.output, "DIR", "Save the report in this folder, as HTML, JSON and CSV.");
}

}  // namespace sinew::cli
