#include <fmt/ranges.h>

#include "base/cores.h"
#include "base/shortage.h"
#include "cli/commands/dataset/dataset.h"
#include "cli/support/report.h"
#include "data/modality.h"
#include "data/prefetcher.h"
#include "data/statistics.h"

namespace sinew::cli {
namespace {

using data::Finding;

struct CheckArguments : DatasetArguments {
  bool decodes_all = false;
};

void decode_images(const data::Dataset& dataset, bool decodes_all, data::Findings& findings, const Reporter& reporter) {
  const std::vector<data::Episode>& episodes = dataset.catalog().episodes;
  const auto check = [&](Index place, data::Decoder& decoder) -> std::string {
    if (dataset.findings().faulty_episodes.contains(episodes[place].number)) return "";
    const Index end = dataset.frames().start_of(place + 1);
    const Index count = std::min(episodes[place].length, decodes_all ? end : 1);
    for (Index frame = end - count; frame < end; ++frame) {
      try {
        dataset.observation(frame, decoder);
      } catch (const Error& error) {
        if (is_shortage(error)) throw;
        return fmt::format("{} ({})", error.what(), dataset.name_of(frame));
      }
    }
    return "";
  };
  data::Prefetcher<std::string> faults(check, std::ssize(episodes), available_cores(), 0);
  double done = 0;
  for (const data::Episode& episode : episodes) {
    if (std::string fault = faults.next(); !fault.empty()) {
      findings.add({Finding::error, "image", episode.number, std::move(fault)});
    }
    reporter.progress("Decoding images", ++done / static_cast<double>(episodes.size()));
  }
}

/// Only GR00T reads meta/modality.json, so a fault in it is a warning.
void check_groups(const data::Catalog& catalog, data::Findings& findings) {
  if (!is_file(catalog.modality_file())) return;
  try {
    const data::Modality modality(catalog, {});
    data::Selection selection{.follows_isaac_groot = true};
    for (const auto& [kind, slices] : {std::pair("state", &selection.state), {"action", &selection.action}}) {
      for (const std::string& key : modality.keys(kind)) slices->push_back(modality.slice(kind, key));
    }
    modality.cameras(modality.keys("video"), selection.findings);
    const data::Dataset grouped(catalog, selection, {});
    const auto error = std::ranges::find(grouped.findings().listed, Finding::error, &Finding::severity);
    if (findings.errors == 0 && error != grouped.findings().listed.end()) fail("{}", error->message);
  } catch (const Error& error) {
    if (is_shortage(error)) throw;
    findings.add({Finding::warning, "modality", std::nullopt,
                  fmt::format("GR00T cannot use the groups of meta/modality.json: {}", error.what())});
  }
}

void print_dataset(const data::Dataset& dataset, const data::Findings& findings) {
  const data::Catalog& catalog = dataset.catalog();
  print_field("Dataset", "LeRobot {}, {} episodes, {} frames at {} fps, {} tasks", printable(catalog.version),
              catalog.episodes.size(), dataset.frames().count(), catalog.fps, catalog.tasks.size());
  print_field("Cameras", "{}", printable(fmt::to_string(fmt::join(dataset.selection().cameras, ", "))));
  for (const auto& [label, slices] :
       {std::pair("State", dataset.selection().state), {"Action", dataset.selection().action}}) {
    print_field(label, "{}, {} values", printable(data::key_of(slices)), data::width_of(slices));
  }
  for (const Finding& finding : findings.listed) {
    print_field(finding.severity == Finding::error ? "ERROR" : "Warning", "{}", printable(finding.message));
  }
  for (const auto& [kind, count] : findings.counts) {
    if (count <= data::Findings::kMostOfAKind) continue;
    print_field(kind.second ? "ERROR" : "Warning", "and {} more of the kind {:?}", count - data::Findings::kMostOfAKind,
                kind.first);
  }
  if (findings.errors == 0) {
    return print_field("PASS", "the dataset is ready for training{}",
                       findings.warnings == 0 ? "" : ", but see the warnings");
  }
  if (findings.faulty_episodes.size() == catalog.episodes.size()) {
    return print_field("FAIL", "every episode has an error");
  }
  print_field("FAIL", "fix these errors, or train with --skip-episodes {}", data::as_ranges(findings.faulty_episodes));
}

int run_check(const CheckArguments& arguments) {
  const Reporter reporter = arguments.reporter();
  const data::Dataset dataset = open_dataset(arguments, arguments.choices);
  const data::Catalog& catalog = dataset.catalog();
  data::Findings findings = dataset.findings();
  check_groups(catalog, findings);
  const auto is_usable = [&](const data::Episode& episode) {
    return episode.length != 0 && !findings.faulty_episodes.contains(episode.number);
  };
  Report statistics;
  if (std::ranges::any_of(catalog.episodes, is_usable)) {
    const data::Statistics both = data::compute_statistics({&dataset}, {}, reporter);
    for (Finding& finding : data::find_near_constants(dataset, both)) findings.add(std::move(finding));
    statistics = {{"state", both.state}, {"action", both.action}};
  }
  decode_images(dataset, arguments.decodes_all, findings, reporter);
  if (!arguments.json) {
    print_dataset(dataset, findings);
    return status_of(findings.errors == 0);
  }
  Report listed = Report::array();
  for (const auto& [severity, kind, episode, message] : findings.listed) {
    listed.push_back({{"severity", severity == Finding::error ? "error" : "warning"},
                      {"kind", kind},
                      {"episode", episode ? Report(*episode) : Report()},
                      {"message", message}});
  }
  print_json({{"passed", findings.errors == 0},
              {"version", catalog.version},
              {"episodes", catalog.episodes.size()},
              {"frames", dataset.frames().count()},
              {"fps", catalog.fps},
              {"cameras", dataset.selection().cameras},
              {"errors", findings.errors},
              {"warnings", findings.warnings},
              {"findings", listed},
              {"faulty_episodes", findings.faulty_episodes},
              {"statistics", statistics}});
  return status_of(findings.errors == 0);
}

}  // namespace

void add_check_command(CLI::App& group, Invocation& invocation) {
  const auto [command, arguments] =
      add_command(group, invocation, run_check,
                  {.name = "check",
                   .summary = "Check a dataset for problems before you train on it.",
                   .details = "The command finds missing frames, drifting timestamps, images that cannot be decoded, "
                              "and dimensions that hardly vary. The exit status is 1 if it finds an error.",
                   .examples = {"sinew dataset check DIR --every-frame"}});
  add_dataset_flags(command, arguments);
  add_episode_flags(command, arguments.choices);
  command.add_flag("--every-frame", arguments.decodes_all,
                   "Decode every image. By default, only the last frame of each episode is decoded.");
}

}  // namespace sinew::cli
