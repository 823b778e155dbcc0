#include "cli/support/profile_reports.h"

namespace sinew::cli {

ProfilePaths ProfileArguments::paths(bool needs_baseline) const {
  ProfilePaths paths = named;
  auto word = positionals.begin();
  // The word "all" is accepted as in `msprof-analyze advisor all -d PROFILE`.
  if (!needs_baseline && !paths.profile.empty() && positionals == std::vector<std::string>{"all"}) ++word;
  if (needs_baseline && paths.baseline.empty() && word != positionals.end()) paths.baseline = *word++;
  if (paths.profile.empty() && word != positionals.end()) paths.profile = *word++;
  if (word != positionals.end() || paths.profile.empty() || (needs_baseline && paths.baseline.empty())) {
    fail("give {}; see --help", needs_baseline ? "BASELINE and PROFILE, or -bp and -d" : "one PROFILE, or -d");
  }
  return paths;
}

void add_profile_flags(CLI::App& command, ProfileArguments& arguments, bool needs_baseline) {
  command.allow_non_standard_option_names();
  add_json_flag(command, arguments);
  command
      .add_option(
          "PROFILES", arguments.positionals,
          needs_baseline
              ? "Give the baseline first, and then the profile or the evaluation to compare with it."
              : "Give a trace file, a profiler's output folder, or a folder that has one of those for each process.")
      ->type_name("")
      ->expected(0, needs_baseline ? 2 : 1);
  add_text(command, "-d,--profiling_path", arguments.named.profile, "PROFILE",
           "Give the profile with this flag instead, as for Ascend's msprof-analyze.");
  add_text(
      command, "-bp,--benchmark_profiling_path", arguments.named.baseline, "BASELINE",
      needs_baseline ? "Give the baseline with this flag instead." : "Also compare the profile with this baseline.");
  add_text(command, "-o,--output,--output_path", arguments.named.output, "DIR",
           "Save the report in this folder, as HTML, JSON and CSV.");
}

std::vector<std::vector<profile::Analysis>> read_profiles(const ProfilePaths& paths, bool with_timelines,
                                                          const Reporter& reporter) {
  if (!paths.output.empty()) make_folder(paths.output);
  std::vector<Path> roots = {paths.profile};
  if (!paths.baseline.empty()) roots.emplace_back(paths.baseline);
  return profile::analyse_profiles(roots, with_timelines, reporter);
}

Report analyze_profile(const ProfilePaths& paths, const Reporter& reporter) {
  const auto profiles = read_profiles(paths, /*with_timelines=*/!paths.output.empty(), reporter);
  Report report = profile::summarise(profiles[0]);
  const bool has_baseline = profiles.size() > 1;
  if (has_baseline) report["comparison"] = profile::compare(profiles[1], profiles[0], reporter);
  if (paths.output.empty()) return report;
  save_profile_report(
      paths.output, "analysis", report,
      {{"title", paths.profile}, {"analysis", report}, {"pictures", profile::pictures_of(profiles[0])}});
  if (has_baseline) save_tables(paths.output, "comparison", report["comparison"]);
  return report;
}

void save_profile_report(const Path& folder, const std::string& name, const Report& report, const Report& page) {
  save_report(folder, name, report, page_of(page, {"events.js", "timeline.js", "timelines.js", "profile.js"}));
}

std::string comparison_text(const Report& comparison) {
  const double ratio = comparison["ratio"];
  std::string text =
      fmt::format("A step takes {} against the baseline's {}: {:.1f}% {}.\n", field_text(comparison, "profile_step_us"),
                  field_text(comparison, "baseline_step_us"), 100 * std::abs(ratio - 1), ratio > 1 ? "longer" : "less");
  const double change = comparison["profile_step_us"].get<double>() - comparison["baseline_step_us"].get<double>();
  text += fmt::format(
      "Of that change of {}, the operators explain {}. The other {} are unattributed: kernels whose launch\n"
      "the profile lacks, idle time, and overlap. Every time below is a mean for one step, with the largest change "
      "first.\n",
      cell_text("change_us", change), field_text(comparison, "attributed_us"),
      field_text(comparison, "unattributed_us"));
  for (const auto& [key, title] : {std::pair("step_parts", "Step time breakdown"),
                                   {"phases", "Phases"},
                                   {"operators", "Device time by operator"},
                                   {"kernels", "Kernels"},
                                   {"host_operators", "Host time by operator"},
                                   {"memory", "Memory"},
                                   {"allocations", "Memory allocated per step"}}) {
    text += table_text(title, comparison[key],
                       key == std::string_view("host_operators") || key == std::string_view("allocations")
                           ? kProfileRows / 2
                           : kProfileRows);
  }
  return text;
}

}  // namespace sinew::cli
