// The flags of the commands that read what a run has left.
#include "base/file.h"
#include "cli/flags.h"

namespace sinew::cli {
namespace {

CLI::App& add_inspection(CLI::App& app, const char* name, const char* help, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_flag("--json", arguments.json, "Print the result as one JSON object");
  return command;
}

/// As msprof-analyze names them, or by their places.
void add_profile_flags(CLI::App& command, Arguments& arguments, bool needs_baseline) {
  Inspection& asked = arguments.inspection;
  command.allow_non_standard_option_names();
  command
      .add_option(
          "PROFILES", asked.words,
          needs_baseline ? "The baseline, then the profile" : "A trace, a profiler's folder, or a tree of those")
      ->type_name("")
      ->expected(0, needs_baseline ? 2 : 1);
  add_path(command, "-d,--profiling_path", asked.actual, "PROFILE", "The profile, as msprof-analyze takes it");
  add_path(command, "-bp,--benchmark_profiling_path", asked.expected, "BASELINE",
           needs_baseline ? "The baseline, likewise" : "Also compare with this");
  add_path(command, "-o,--output,--output_path", arguments.output, "DIR", "Save a page, JSON and CSV there");
}

void settle_profiles(Inspection& asked, bool needs_baseline) {
  auto word = asked.words.begin();
  // As in `msprof-analyze advisor all -d PROFILE`.
  if (!needs_baseline && !asked.actual.empty() && asked.words == std::vector<std::string>{"all"}) ++word;
  if (needs_baseline && asked.expected.empty() && word != asked.words.end()) asked.expected = *word++;
  if (asked.actual.empty() && word != asked.words.end()) asked.actual = *word++;
  if (word != asked.words.end() || asked.actual.empty() || (needs_baseline && asked.expected.empty())) {
    fail("give {}; see --help", needs_baseline ? "BASELINE and PROFILE, or -bp and -d" : "one PROFILE, or -d");
  }
}

void add_pair(CLI::App& command, Inspection& asked, const char* help) {
  add_path(command, "EXPECTED", asked.expected, "", help)->required();
  add_path(command, "ACTUAL", asked.actual, "", "Likewise")->required();
}

void add_diff(CLI::App& app, Arguments& arguments, int& status) {
  CLI::App& command = add_inspection(app, "diff", "Find the first tensor that diverges between two dumps", arguments);
  command.callback([&] { status = diff(arguments) ? 0 : kComparisonFailed; });
  add_pair(command, arguments.inspection, "A dump of Sinew's or msprobe's: its folder, or one dump.json");
  add_number(command, "--tolerance", arguments.tolerance, 0.0, 1e6,
             "An error below this share of a tensor's length is no fault. Default: by the precision");
  add_path(command, "-o,--output", arguments.output, "DIR", "Save a page, JSON and CSV there");
}

void add_snapshot(CLI::App& app, Arguments& arguments, int& status) {
  Inspection& asked = arguments.inspection;
  CLI::App& group =
      *app.add_subcommand("snapshot", "Save what a run depends on, or compare two set-ups")->require_subcommand(1);
  CLI::App& save =
      *group.add_subcommand("save", "Save the environment, the packages and what else is named")->callback([&] {
        save_snapshot(arguments);
      });
  add_path(save, "FILE", arguments.output, "", "For the snapshot, in JSON")->required()->each(check_writable);
  add_path(save, "--weights", arguments.checkpoint, "PATH", "Hash a .safetensors file, or those in a folder");
  add_path(save, "--config", asked.config, "FILE", "Hyperparameters, in JSON");
  save.add_option("--set", asked.words, "One more hyperparameter or seed")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  add_path(save, "--python", arguments.python, "PATH",
           "Whose packages to list. Default: the package's own, or python3");

  CLI::App& both = add_inspection(group, "compare", "Pass or fail each item of two snapshots", arguments);
  both.callback([&] { status = compare_snapshots(arguments) ? 0 : kComparisonFailed; });
  add_pair(both, asked, "A snapshot, or the folder of a run of `sinew train`");
}

void add_scan(CLI::App& app, Arguments& arguments) {
  Inspection& asked = arguments.inspection;
  CLI::App& command = add_inspection(
      app, "scan", "List what a Python project must change for another device. It runs none of it", arguments);
  command.callback([&] { scan(arguments); });
  add_path(command, "PATH", asked.project, "", "A file or a folder")->required();
  command.add_option("--target", asked.peer, "The device")->check(CLI::IsMember({"ascend"}))->required();
  add_path(command, "--profile", asked.actual, "PROFILE", "Also check the operators that ran in it");
  add_path(command, "--torch-npu", asked.torch_npu, "DIR",
           "The package whose list of operators counts. Default: that Python's, if it has one");
  add_path(command, "--python", arguments.python, "PATH",
           "One that knows the project's syntax. Default: the package's own, or python3");
  command.add_flag("--patch", asked.only_patch, "Print only the patch")->excludes("--json");
}

}  // namespace

void add_inspection_commands(CLI::App& app, Arguments& arguments, int& status) {
  CLI::App& analyze_command =
      add_inspection(app, "analyze", "Say where a profile's time goes, and what would save some", arguments);
  add_profile_flags(analyze_command, arguments, /*needs_baseline=*/false);
  analyze_command.callback([&] {
    settle_profiles(arguments.inspection, /*needs_baseline=*/false);
    analyze(arguments);
  });

  CLI::App& compare_command =
      add_inspection(app, "compare", "Say where one profile loses time against another", arguments);
  add_profile_flags(compare_command, arguments, /*needs_baseline=*/true);
  add_number(compare_command, "--threshold", arguments.inspection.threshold, 0.0, 1e6,
             "Exit with 1 if a step takes more than so many percent longer")
      ->type_name("PERCENT");
  compare_command.callback([&] {
    settle_profiles(arguments.inspection, /*needs_baseline=*/true);
    status = compare(arguments) ? 0 : kComparisonFailed;
  });
  add_scan(app, arguments);
  add_snapshot(app, arguments, status);
  add_diff(app, arguments, status);
}

}  // namespace sinew::cli
