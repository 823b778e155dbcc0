#include "cli/commands/commands.h"
#include "cli/support/profile_reports.h"

namespace sinew::cli {
namespace {

std::string advice_text(const Report& advice, std::string_view title) {
  std::string text = advice.empty() ? "" : fmt::format("\n{}\n", title);
  for (const Report& one : advice) {
    text += fmt::format("  {:>9}  {}: {}\n  {:>9}  {}\n", field_text(one, "saving_us"), field_text(one, "rule"),
                        field_text(one, "evidence"), "", field_text(one, "remedy"));
  }
  return text;
}

Report without_zeros(const Report& rows, const char* key) {
  Report kept = Report::array();
  std::ranges::copy_if(rows, std::back_inserter(kept), [&](const Report& row) { return row[key] != 0; });
  return kept;
}

std::string rank_text(const Report& r, std::size_t ranks_at_hand) {
  std::string text = field_line("Profile", "{}; steps: {}, kernels: {}", field_text(r, "name"),
                                field_text(r, "step_count"), field_text(r, "kernel_count"));
  if (r["job_ranks"] > ranks_at_hand) {
    text += field_line("Ranks", "this profile holds only {} of the job's {} or more ranks", ranks_at_hand,
                       field_text(r, "job_ranks"));
  }
  text += table_text("Stages of a call, against the least time that the hardware allows", r["stages"], kProfileRows);
  if (!r["stages"].empty()) text += '\n';
  const bool has_kernels = r["span_us"] != 0;
  text +=
      !has_kernels
          ? field_line("Device", "the profile has no kernels")
          : field_line("Device", "in total, {} computing, {} of communication not overlapped, {} overlapped, {} idle",
                       field_text(r, "computing_us"), field_text(r, "communication_not_overlapped_us"),
                       field_text(r, "overlapped_us"), field_text(r, "free_us"));
  if (!r["flops_per_second"].is_null()) {
    text += field_line("Arithmetic", "{}FLOP/s in matmuls, averaged over the whole time",
                       field_text(r, "flops_per_second"));
  }
  if (!r["peak_allocated_bytes"].is_null()) {
    text += field_line(
        "Peak memory", "{} allocated{}", field_text(r, "peak_allocated_bytes"),
        r["peak_reserved_bytes"].is_null() ? "" : fmt::format(", {} reserved", field_text(r, "peak_reserved_bytes")));
  }
  text += table_text(fmt::format("Step time breakdown, for a mean step of {}", field_text(r, "step_us")),
                     without_zeros(r["step_parts"], "mean_us"), kProfileRows);
  if (r["steps"].size() > 1) {
    text +=
        table_text("Steps", r["steps"], kProfileRows,
                   {"step", "computing_us", "communication_not_overlapped_us", "overlapped_us", "free_us", "host_us"});
  }
  if (r["phases"].size() > 1 && r["stages"].empty()) {
    text += table_text("Phases, over all steps", r["phases"], kProfileRows);
  }
  text += table_text("Cores, over all steps", without_zeros(r["cores"], "total_us"), kProfileRows);
  const bool has_types = !has_kernels || r["operators"].empty() || r["operators"][0]["type"] != "N/A";
  text += table_text("Device time by operator, over all steps", r[has_types ? "operators" : "shapes"], kProfileRows,
                     {"type", "count", "total_us", "share", "mean_us", "flops_per_second"});
  if (!has_kernels) {
    text += table_text("Host time by operator, over all steps", r["host_operators"], kProfileRows,
                       {"name", "count", "self_us", "total_us"});
  }
  text += table_text("Collectives, over all steps", r["collectives"], kProfileRows);
  return text + (r["advice"].empty()
                     ? "\nThere is no advice for this profile.\n"
                     : advice_text(r["advice"], "Advice, with the estimated time saved over all steps"));
}

std::string analysis_text(const Report& report) {
  if (!report.contains("ranks")) return rank_text(report, 1);
  const Report& ranks = report["ranks"];
  const auto slow = std::ranges::find(ranks, report["slow_rank"], [](const Report& rank) { return rank["name"]; });
  return table_text(
             "Ranks, with the mean step and then the totals over all steps", ranks, 64,
             {"name", "rank", "step_us", "computing_us", "communication_not_overlapped_us", "overlapped_us", "free_us"})
             .substr(1) +
         advice_text(report["advice"], "Advice on differences between ranks") + "\n" +
         rank_text(slow != ranks.end() ? *slow : ranks[0], ranks.size());
}

int run_analyze(const ProfileArguments& arguments) {
  const Report report = analyze_profile(arguments.paths(/*needs_baseline=*/false), arguments.reporter());
  if (arguments.json) {
    print_json(report);
  } else {
    fmt::print("{}{}", analysis_text(report),
               report.contains("comparison") ? "\n" + comparison_text(report["comparison"]) : "");
  }
  return 0;
}

}  // namespace

void add_analyze_command(CLI::App& app, Invocation& invocation) {
  const auto [command, arguments] =
      add_command(app, invocation, run_analyze,
                  {.name = "analyze",
                   .summary = "Show where the time goes in a profile, and how to save some.",
                   .details = "A profile is a recording of what a run spent its time on. The command reads the "
                              "profiles of Sinew's --profile flag, of PyTorch's profiler and of Ascend's profiler.",
                   .examples = {"sinew analyze profile --output report"}});
  add_profile_flags(command, arguments, /*needs_baseline=*/false);
}

}  // namespace sinew::cli
