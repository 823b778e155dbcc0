#include <fmt/ranges.h>

#include "backends/cpu/kernels/kernels.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "graph/passes/passes.h"
#include "policy/checkpoint.h"

namespace sinew::cli {
namespace {

std::vector<std::string> descriptions(const std::vector<Transform>& transforms) {
  std::vector<std::string> lines(transforms.size());
  std::ranges::transform(transforms, lines.begin(), &Transform::description);
  return lines;
}

std::vector<std::string_view> simd_names() {
  std::vector<std::string_view> names;
  for (const cpu::Kernels& kernels : cpu::supported_kernels()) names.push_back(kernels.name);
  return names;
}

Report to_json(const Checkpoint& checkpoint) {
  const PolicyInfo info = checkpoint.info();
  const Processing& processing = checkpoint.processing;
  Report report = {{"model", info.model},
                   {"folder", checkpoint.folder.string()},
                   {"cameras", info.cameras},
                   {"camera_slots", processing.cameras.size()},
                   {"image_size", checkpoint.config.image_size},
                   {"state_dim", info.state_dim},
                   {"action_dim", info.action_dim},
                   {"horizon", info.horizon},
                   {"action_steps", info.action_steps},
                   {"noise_dim", info.noise_dim},
                   {"steps", info.steps},
                   {"prompt_format", processing.prompt_format},
                   {"max_tokens", checkpoint.config.max_tokens},
                   {"tokenizer", checkpoint.tokenizer ? Report(checkpoint.tokenizer_file.string()) : Report()},
                   {"vocabulary", checkpoint.model.vocabulary},
                   {"before", descriptions(processing.before)},
                   {"after", descriptions(processing.after)},
                   {"statistics", Report::object()},
                   {"assumptions", checkpoint.assumptions},
                   {"simd", simd_names()},
                   {"passes", graph::pass_names()}};
  for (const auto& part : checkpoint.model.parts) {
    report["parts"][part.name] = {{"layers", part.layers}, {"width", part.width}};
  }
  for (const auto& [dtype, count] : checkpoint.stored_values) report["stored_values"][name_of(dtype)] = count;
  for (const Normalizer& n : processing.statistics) {
    report["statistics"][n.feature] = {
        {"mode", n.mode}, {n.first.name, n.first.values}, {n.second.name, n.second.values}};
  }
  return report;
}

void print_list(std::string_view label, const std::vector<std::string>& lines) {
  for (const std::string& line : lines) print_field(std::exchange(label, ""), "{}", line);
}

void print_text(const Checkpoint& checkpoint) {
  const PolicyInfo info = checkpoint.info();
  const Processing& processing = checkpoint.processing;
  print_field("Model", "{}, from {}", info.model, checkpoint.folder.string());
  for (const auto& part : checkpoint.model.parts) {
    print_field("", "{}: {} layers, {} wide", part.name, part.layers, part.width);
  }
  for (const auto& [dtype, count] : checkpoint.stored_values) {
    print_field("", "{:.2f} million values stored as {}", static_cast<double>(count) / 1e6, name_of(dtype));
  }

  std::vector<std::string> cameras;
  for (const Camera& camera : processing.cameras) {
    if (camera.keys.empty()) continue;
    cameras.push_back(
        fmt::format("{}{}", fmt::join(camera.keys, " or "), camera.is_placeholder ? " (a masked slot)" : ""));
  }
  print_list("Cameras", cameras);
  print_field("Images", "any size, resized and padded to {0}x{0}", checkpoint.config.image_size);
  print_field("State", "{} values", info.state_dim);
  print_field("Actions", "{} of {} values, from noise [{}, {}] in {} steps", info.horizon, info.action_dim,
              info.horizon, info.noise_dim, info.steps);
  print_field("", "LeRobot executes the first {} before it asks for the next chunk", info.action_steps);
  print_field("Prompt", "{:?}, up to {} tokens", processing.prompt_format, checkpoint.config.max_tokens);
  print_field("Tokenizer", "{}", checkpoint.tokenizer ? checkpoint.tokenizer_file.string() : "not found");
  print_list("Before", descriptions(processing.before));
  print_list("After", descriptions(processing.after));

  std::vector<std::string> statistics;
  for (const Normalizer& n : processing.statistics) {
    statistics.push_back(fmt::format("{}, {}", n.feature, n.mode));
    for (const auto& [name, values] : {n.first, n.second}) {
      statistics.push_back(fmt::format("  {:<5}{:9.4g}", name, fmt::join(values, " ")));
    }
  }
  print_list("Statistics", statistics);
  print_list("Assumed", checkpoint.assumptions);
  print_field("This CPU", "{}", fmt::join(simd_names(), ", "));
}

}  // namespace

void info(const Arguments& arguments) {
  const Checkpoint checkpoint = read_checkpoint(arguments.checkpoint, arguments.options, Purpose::describe);
  arguments.json ? print_json(to_json(checkpoint)) : print_text(checkpoint);
}

}  // namespace sinew::cli
