// The flags of the commands that read what a run has left.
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
  if (needs_baseline && asked.expected.empty() && word != asked.words.end()) asked.expected = *word++;
  if (asked.actual.empty() && word != asked.words.end()) asked.actual = *word++;
  if (word != asked.words.end() || asked.actual.empty() || (needs_baseline && asked.expected.empty())) {
    fail("give {}; see --help", needs_baseline ? "BASELINE and PROFILE, or -bp and -d" : "one PROFILE, or -d");
  }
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
}

}  // namespace sinew::cli
