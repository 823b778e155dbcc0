#include "base/text.h"
#include "cli/flags.h"

namespace sinew::cli {
namespace {

struct Given {
  std::string folder, config, steps, schedule, ranks, level;
  std::vector<std::string> roles, contents;
  std::optional<bool> analyses, is_discrete;
};

/// The flags hold for every role and tool, and come before the file.
trace::Settings settings_of(const Given& given) {
  trace::Settings settings = given.config.empty() ? trace::Settings() : trace::Settings::read(given.config);
  if (!given.folder.empty()) settings.folder = given.folder;
  if (settings.folder.empty()) fail("give --profile DIR, or a --profile-config with a \"folder\"");
  if (!given.steps.empty()) {
    std::tie(settings.steps, settings.schedule) =
        std::pair(trace::Ranges::parse(given.steps, "--profile-steps"), std::nullopt);
  }
  if (!given.schedule.empty()) settings.schedule = trace::Schedule::parse(given.schedule, "--profile-schedule");
  for (auto& [name, role] : settings.roles) {
    if (!given.roles.empty()) role.is_on = is_one_of(name, given.roles);
    if (!given.ranks.empty()) role.ranks = trace::Ranges::parse(given.ranks, "--profile-ranks");
  }
  for (auto& [name, tool] : settings.tools) {
    if (!given.level.empty()) tool.level = given.level;
    if (!given.contents.empty()) tool.contents = given.contents;
    tool.analyses = given.analyses.value_or(tool.analyses);
    tool.is_discrete = given.is_discrete.value_or(tool.is_discrete);
  }
  return settings;
}

template <std::size_t kCount>
CLI::IsMember one_of(const std::array<std::string_view, kCount>& words) {
  return CLI::IsMember(std::vector<std::string>(words.begin(), words.end()));
}

}  // namespace

void add_profiling_flags(CLI::App& command, Arguments& arguments) {
  const auto given = std::make_shared<Given>();
  command.option_defaults()->group("PROFILING");
  add_path(command, "--profile", given->folder, "DIR", "Save a trace there, and a report on it");
  add_path(command, "--profile-config", given->config, "FILE", "The same settings in JSON, for each role and tool");
  CLI::Option* steps = add_path(command, "--profile-steps", given->steps, "0,3-5", "Counted from 0. Default: 0-9");
  add_path(command, "--profile-schedule", given->schedule, "KEY=N,...",
           "In their place, PyTorch's skip_first, wait, warmup, active and repeat")
      ->excludes(steps);
  command.add_option("--profile-roles", given->roles, "Default: all")
      ->check(one_of(trace::kRoles))
      ->delimiter(',')
      ->allow_extra_args(false);
  add_path(command, "--profile-ranks", given->ranks, "0,3-5", "Default: all");
  command.add_option("--profile-level", given->level, "Default: 0")->check(one_of(trace::kLevels));
  command.add_option("--profile-contents", given->contents, "Default: the level's")
      ->check(one_of(trace::kContents))
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_flag("--profile-analysis,!--no-profile-analysis", given->analyses,
                   "Whether to make the report. Default: yes");
  command.add_flag("--profile-discrete", given->is_discrete, "A folder for each role");
  command.parse_complete_callback([given, &command, &arguments] {
    const auto is_own = [](const CLI::Option* option) { return option->get_group() == "PROFILING"; };
    if (std::ranges::any_of(command.parse_order(), is_own)) arguments.profiling = settings_of(*given);
  });
}

void add_dump_flags(CLI::App& command, Arguments& arguments) {
  const auto settings = [&arguments]() -> trace::DumpSettings& {
    return arguments.dumping ? *arguments.dumping : arguments.dumping.emplace();
  };
  const auto add = [&](const char* flag, const char* type, const char* help,
                       const std::function<void(const std::string&)>& set) {
    return command.add_option_function<std::string>(flag, set, help)->type_name(type);
  };
  command.option_defaults()->group("DUMPING");
  CLI::Option* dump = add("--dump", "DIR", "Save each module's inputs, outputs and gradients there, for `sinew diff`",
                          [=](const std::string& folder) { settings().folder = folder; })
                          ->excludes("--profile", "--profile-config");
  command
      .add_flag_callback(
          "--dump-tensors", [=] { settings().has_whole_tensors = true; }, "Whole, and not only their statistics")
      ->needs(dump);
  add("--dump-steps", "0,3-5", "Counted from 0. Default: 0", [=](const std::string& text) {
    settings().steps = trace::Ranges::parse(text, "--dump-steps");
  })->needs(dump);
  add("--dump-ranks", "0,3-5", "Default: all", [=](const std::string& text) {
    settings().ranks = trace::Ranges::parse(text, "--dump-ranks");
  })->needs(dump);
  command
      .add_option_function<std::vector<std::string>>(
          "--dump-names", [=](const std::vector<std::string>& patterns) { settings().patterns = patterns; },
          "Only the modules that match, as '*.layers.0.*'")
      ->type_name("PATTERN,...")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->needs(dump);
}

}  // namespace sinew::cli
