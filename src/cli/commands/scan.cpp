#include "cli/commands/commands.h"
#include "cli/support/python.h"
#include "inspect/profile/analysis.h"

namespace sinew::cli {
namespace {

struct ScanArguments : CommandArguments {
  std::string project;
  std::string target;
  std::string profile;
  std::string torch_npu;
  std::string python;
  bool only_patch = false;
  bool lists_all = false;
};

Report operators_that_ran(const ScanArguments& arguments) {
  Report ran = {{"host", Report::object()}, {"on_ai_cpu", Report::object()}};
  const auto add = [](Report& counts, const std::string& name, Index count) {
    counts[name] = counts.value(name, Index{0}) + count;
  };
  const auto profiles = profile::analyse_profiles({arguments.profile}, false, arguments.reporter());
  for (const profile::Analysis& rank : profiles[0]) {
    for (const auto& [name, own] : rank.host) {
      if (name.find("::") != std::string::npos && name.find(' ') == std::string::npos) {
        add(ran["host"], name, own.tally.count);
      }
    }
    for (const auto& [name, tally] : rank.fallbacks) add(ran["on_ai_cpu"], name, tally.count);
  }
  return ran;
}

int run_scan(const ScanArguments& arguments) {
  const Report request = {{"json", arguments.json},
                          {"only_patch", arguments.only_patch},
                          {"lists_all", arguments.lists_all},
                          {"ran", arguments.profile.empty() ? Report() : operators_that_ran(arguments)}};
  become_host(porting_call(arguments.python, "scan", request, {arguments.project, arguments.torch_npu}));
}

}  // namespace

void add_scan_command(CLI::App& app, Invocation& invocation) {
  const auto [command, arguments] =
      add_command(app, invocation, run_scan,
                  {.name = "scan",
                   .summary = "List what a PyTorch project must change to run on an Ascend NPU.",
                   .details = "The command reads the project's Python source, and does not run or change it. It "
                              "suggests a patch for the changes that are certain to be right.",
                   .examples = {"sinew scan my_project --target ascend"}});
  add_text(command, "PATH", arguments.project, "", "Give a Python file or a project's folder.")->required();
  add_choice(command, "--target", arguments.target, {"ascend"}, "Check the project for this kind of device.")
      ->required();
  add_json_flag(command, arguments);
  add_text(command, "--profile", arguments.profile, "PROFILE", "Also check the operators that ran in this profile.");
  add_text(command, "--torch-npu", arguments.torch_npu, "DIR",
           "Take the list of supported operators from the torch_npu package in this folder. The default is the "
           "installed one, if there is one.");
  add_python_flag(command, arguments.python,
                  "Parse the source with this Python, which must be new enough for the project's syntax.");
  command.add_flag("--patch", arguments.only_patch, "Print only the patch.")->excludes("--json");
  command.add_flag("--all", arguments.lists_all, "List every finding, instead of a summary.")->excludes("--patch");
}

}  // namespace sinew::cli
