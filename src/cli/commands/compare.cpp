#include "cli/commands/commands.h"
#include "cli/support/profile_reports.h"
#include "inspect/evaluations.h"

namespace sinew::cli {
namespace {

struct CompareArguments : ProfileArguments {
  std::optional<double> threshold;
};

std::string paired_verdict(const Report& report) {
  constexpr double kSignificant = 0.05;
  const double difference = report["difference"];
  const double low = report["interval"][0];
  const double high = report["interval"][1];
  const char* direction = difference > 0 ? "better" : "worse";
  std::string finding = "These episodes do not show that the candidate is better or worse";
  // The exact test is more cautious than the interval, so a small difference can pass one and not the other.
  if (low > 0 || high < 0) finding = fmt::format("The candidate may be {}, but the evidence is borderline", direction);
  if (report["p_value"] < kSignificant) finding = fmt::format("The candidate is {}", direction);
  const Index crashes = report["candidate_crashes"];
  return fmt::format(
      "{}: its success rate differs by {:+.1f} points, with a 95% interval of {:+.1f} to {:+.1f} (McNemar's exact test "
      "gives p = {:.2g}).{}",
      finding, 100 * difference, 100 * low, 100 * high, report["p_value"].get<double>(),
      crashes == 0
          ? ""
          : fmt::format(" The candidate alone lost {} of its episodes to crashes, which these figures leave out.",
                        crashes));
}

void save_evaluation_page(const ProfilePaths& paths, const Report& report) {
  make_folder(paths.output);
  Report shown = report;
  for (Report& episode : shown["episodes"]) {
    for (Report* video : {&episode["baseline_video"], &episode["candidate_video"]}) {
      if (video->is_string()) *video = std::filesystem::proximate(video->get<std::string>(), paths.output).string();
    }
  }
  const Report page = {{"title", fmt::format("{} against {}", paths.profile, paths.baseline)},
                       {"verdict", paired_verdict(report)},
                       {"comparison", shown}};
  save_report(paths.output, "comparison", report, page_of(page, {"evaluations.js"}));
}

void print_evaluations(const ProfilePaths& paths, const Report& report) {
  for (const auto& [label, name, key] : {std::tuple("Baseline", &paths.baseline, "baseline_success_rate"),
                                         {"Candidate", &paths.profile, "candidate_success_rate"}}) {
    print_field(label, "{:.1f}% in {}", 100 * report[key].get<double>(), printable(*name));
  }
  print_field("Episodes", "{} are paired, and {} are left out because they crashed or have no partner",
              report["pairs"].get<Index>(), report["unpaired"].get<Index>());
  fmt::print(
      "\n{}\n{}{}", paired_verdict(report), table_text("Settings that differ", report["settings"], 2 * kProfileRows),
      table_text("Episodes that differ", report["episodes"], kProfileRows, {"task", "trial", "baseline", "candidate"}));
  if (paths.output.empty() && !report["episodes"].empty()) {
    fmt::print("\nAdd --output DIR for a page with their videos.\n");
  }
}

int compare_evaluations(const CompareArguments& arguments, const ProfilePaths& paths) {
  for (const std::string& path : {paths.baseline, paths.profile}) {
    if (!evaluation::is_evaluation(path)) fail_in(path, "is not a folder of `sinew eval`, but the other one is");
  }
  Report report = evaluation::compare(paths.baseline, paths.profile);
  const auto net_loss =
      static_cast<double>(report["only_baseline"].get<Index>() - report["only_candidate"].get<Index>());
  const bool passes = !arguments.threshold || (report["candidate_crashes"] == 0 &&
                                               100 * net_loss <= *arguments.threshold * report["pairs"].get<double>());
  report["passed"] = passes;
  if (!paths.output.empty()) save_evaluation_page(paths, report);
  arguments.json ? print_json(report) : print_evaluations(paths, report);
  if (arguments.threshold && !arguments.json) {
    fmt::print("\n{}: the threshold is {} points, with no new crashes.\n", passes ? "Passed" : "Failed",
               *arguments.threshold);
  }
  return status_of(passes);
}

int run_compare(const CompareArguments& arguments) {
  const ProfilePaths paths = arguments.paths(/*needs_baseline=*/true);
  if (evaluation::is_evaluation(paths.baseline) || evaluation::is_evaluation(paths.profile)) {
    return compare_evaluations(arguments, paths);
  }
  const auto profiles = read_profiles(paths, /*with_timelines=*/false, arguments.reporter());
  Report report = profile::compare(profiles[1], profiles[0], arguments.reporter());
  if (arguments.threshold && profiles[0][0].kernels.empty() && !profiles[1][0].kernels.empty()) {
    fail_in(paths.profile, "has no kernels, but the baseline has, so it cannot be held to --threshold");
  }
  const bool passes =
      !arguments.threshold || 100 * report["profile_step_us"].get<double>() <=
                                  (100 + *arguments.threshold) * report["baseline_step_us"].get<double>();
  report["passed"] = passes;
  if (!paths.output.empty()) {
    save_profile_report(
        paths.output, "comparison", report,
        {{"title", fmt::format("{} against {}", paths.profile, paths.baseline)}, {"comparison", report}});
  }
  if (arguments.json) {
    print_json(report);
  } else {
    fmt::print("{}", comparison_text(report));
    if (arguments.threshold) {
      fmt::print("\n{}: the threshold is {}%.\n", passes ? "Passed" : "Failed", *arguments.threshold);
    }
  }
  return status_of(passes);
}

}  // namespace

void add_compare_command(CLI::App& app, Invocation& invocation) {
  const auto [command, arguments] = add_command(
      app, invocation, run_compare,
      {.name = "compare",
       .summary = "Compare two profiles, or two evaluations.",
       .details =
           "For profiles, the command lists the change in time for each phase, operator and kernel. It reads the "
           "same profiles as `sinew analyze`. For two folders of `sinew eval`, it tests whether the success rates "
           "differ on the episodes that both have.",
       .examples = {"sinew compare before after --threshold 5", "sinew compare eval/f32 eval/int8 --output report"}});
  add_profile_flags(command, arguments, /*needs_baseline=*/true);
  add_number(command, "--threshold", arguments.threshold, 0.0, 1e6,
             "Exit with status 1 if a step is slower than the baseline's by more than this percentage, or if the "
             "success rate is lower by more than this many points.")
      ->type_name("PERCENT");
}

}  // namespace sinew::cli
