#include "policy/options.h"

#include <fmt/ranges.h>

#include "backends/registry.h"
#include "base/text.h"
#include "graph/passes/passes.h"

namespace sinew {
namespace {

std::vector<OptionSpec> make_option_specs() {
  return {
      {.name = "tokenizer",
       .flag = "--tokenizer",
       .field = &Options::tokenizer,
       .value_name = "PATH",
       .help = "Use this tokenizer: a tokenizer.json or tokenizer.model file, its folder, or a Hugging Face model id.",
       .may_be_path = true},
      {.name = "backbone",
       .flag = "--backbone",
       .field = &Options::backbone,
       .value_name = "DIR",
       .help =
           "For SmolVLA and GR00T, read the config and the tokenizer of the vision-language backbone from this folder.",
       .may_be_path = true,
       .frameworks = {Framework::lerobot, Framework::isaac_groot}},
      {.name = "embodiment",
       .flag = "--embodiment",
       .field = &Options::embodiment,
       .value_name = "TAG",
       .help = "For GR00T, choose one of the checkpoint's robots by its tag. By default, the observation names it.",
       .frameworks = {Framework::lerobot, Framework::isaac_groot}},
      {.name = "robot",
       .flag = "--robot",
       .field = &Options::robot,
       .value_name = "NAME|FILE",
       .help = "For π0 and π0.5, describe the robot's cameras, state and actions. Give the name of the openpi config "
               "that trained the checkpoint, such as pi05_libero, or a JSON robot file.",
       .may_be_path = true,
       .frameworks = {Framework::lerobot, Framework::openpi}},
      {.name = "statistics",
       .flag = "--statistics",
       .field = &Options::statistics,
       .value_name = "PATH",
       .help = "For an openpi checkpoint, read the normalisation statistics from this norm_stats.json or its folder.",
       .may_be_path = true,
       .frameworks = {Framework::openpi}},
      {.name = "base",
       .flag = "--base",
       .field = &Options::base,
       .value_name = "CHECKPOINT",
       .help = "For a PEFT (LoRA) adapter, merge it into this base checkpoint instead of the one that it names.",
       .may_be_path = true,
       .frameworks = {Framework::lerobot}},
      {.name = "preprocessing",
       .flag = "--preprocessing",
       .field = &Options::preprocessing,
       .value_name = "VARIANT",
       .help = "Prepare images and prompts as this framework did: openpi, lerobot-0.3, lerobot-0.4, lerobot-0.5, "
               "groot-letterbox or groot-no-letterbox. By default, Sinew infers it from the checkpoint."},
      {.name = "device",
       .flag = "--device",
       .field = &Options::device,
       .value_name = "DEVICE",
       .help = "Run on cpu, cuda[:N] (an NVIDIA GPU) or npu[:N] (an Ascend NPU). The default is cpu.",
       .may_be_empty = true},
      {.name = "backend",
       .flag = "--backend",
       .field = &Options::backend,
       .value_name = "NAME",
       .help = "Compute with Sinew's own kernels (cpu) or with PyTorch's (torch). The default is cpu on a CPU, and "
               "torch on other devices.",
       .may_be_empty = true},
      {.name = "precision",
       .flag = "--precision",
       .field = &Options::precision,
       .value_name = "TYPE",
       .help = "Compute the large matmuls in f32, bf16, f16 (torch back end only) or int8 (cpu back end only, and "
               "experimental except for SmolVLA). The default is f32 on a CPU, and bf16 on other devices.",
       .may_be_empty = true},
      {.name = "recipe",
       .flag = "--recipe",
       .field = &Options::recipe,
       .value_name = "FILE",
       .help = "Keep the layers that this file lists in f32. `sinew verify --tolerance` writes such a file.",
       .may_be_path = true},
      {.name = "cache",
       .flag = "--cache",
       .field = &Options::cache,
       .value_name = "DIR",
       .help = "Keep the weights in this folder once they are rearranged for the CPU, so that later starts are faster.",
       .may_be_path = true,
       .decides_actions = false,
       .backend = "cpu"},
      {.name = "threads",
       .flag = "--threads",
       .field = &Options::threads,
       .value_name = "N",
       .help = "Use this many CPU threads. The default is one for each available physical core.",
       .highest = kMaxThreads,
       .decides_actions = false},
      {.name = "steps",
       .flag = "--steps",
       .field = &Options::steps,
       .value_name = "N",
       .help = "Run this many denoising steps. The default is the checkpoint's own number.",
       .highest = kMaxSteps},
      {.name = "ignored_cameras",
       .flag = "--ignore-camera",
       .field = &Options::ignored_cameras,
       .value_name = "NAME,...",
       .help = "Run without these optional cameras, even if the observation has their images. This saves time, but "
               "changes the actions."},
      {.name = "joints",
       .flag = "--joints",
       .field = &Options::joints,
       .value_name = "NAME,...",
       .help = "Name the values of an action, in the order of the training data, such as shoulder_pan.pos. The "
               "default is the checkpoint's own names, if it has any."},
      {.name = "state_names",
       .flag = "--state-names",
       .field = &Options::state_names,
       .value_name = "NAME,...",
       .help = "Name the values of the state. The default is the joints' names, if there are as many."},
      {.name = "guards",
       .flag = "--guards",
       .field = &Options::guards,
       .value_name = "MODE",
       .help = "Choose what happens to an implausible observation or action, such as a state in the wrong units or a "
               "black image: warn, refuse or off. The default is warn."},
      {.name = "action_limits",
       .flag = "--action-limits",
       .field = &Options::action_limits,
       .value_name = "FILE",
       .help = "Clip the actions, and their change from one step to the next, to the limits in this JSON file.",
       .may_be_path = true},
      {.name = "simd",
       .flag = "--simd",
       .field = &Options::simd,
       .value_name = "NAME",
       .help = "Use this CPU instruction set, one of those that `sinew info` lists. The default is the fastest.",
       .may_be_empty = true,
       .backend = "cpu"},
      {.name = "disabled_passes",
       .flag = "--disable-pass",
       .field = &Options::disabled_passes,
       .value_name = "NAME,...",
       .help = fmt::format("Switch off graph optimisations, for debugging. They are {}.",
                           fmt::join(graph::pass_names(), ", "))},
  };
}

}  // namespace

std::vector<std::string> OptionSpec::values_in(const Options& options) const {
  if (const Words* words = std::get_if<Words>(&field)) return options.**words;
  if (const Count* count = std::get_if<Count>(&field)) {
    return options.**count == 0 ? std::vector<std::string>() : std::vector{std::to_string(options.**count)};
  }
  const std::string& text = options.*std::get<Text>(field);
  return text.empty() ? std::vector<std::string>() : std::vector{text};
}

std::span<const OptionSpec> option_specs() {
  static const std::vector<OptionSpec> kSpecs = make_option_specs();
  return kSpecs;
}

void check_options(const Options& options) {
  const BackendEntry& backend = target_of(options).backend;
  for (const OptionSpec& spec : option_specs()) {
    if (spec.values_in(options).empty()) continue;
    if (!spec.backend.empty() && spec.backend != backend.name) {
      fail("{} is for the {} back end, and would do nothing on {}", spec.flag, spec.backend, backend.name);
    }
    const auto* count = std::get_if<OptionSpec::Count>(&spec.field);
    if (count != nullptr && (options.**count < 0 || options.**count > spec.highest)) {
      fail("{} must be from 1 to {}, but is {}", spec.name, spec.highest, options.**count);
    }
  }
  if (!is_one_of(options.guards, {"", "warn", "refuse", "off"})) {
    fail("--guards must be warn, refuse or off, but is {:?}", options.guards);
  }
  backend.open(options);  // Opening a device costs nothing, and checks the back end's own options.
  graph::check_pass_names(options.disabled_passes);
}

void check_options_apply(const Options& options, const Layout& layout, std::span<const std::string_view> unused,
                         const Path& folder) {
  for (const OptionSpec& spec : option_specs()) {
    if (spec.values_in(options).empty()) continue;
    const bool suits_framework = spec.frameworks.empty() || std::ranges::count(spec.frameworks, layout.framework) > 0;
    if (suits_framework && !is_one_of(spec.name, unused)) continue;
    // The embodiment may have come from an observation, and not from its flag.
    fail_in(folder, "is a checkpoint of {}{}, which takes no {}", name_of(layout.framework),
            suits_framework && layout.type ? "'s " + layout.type->string() : "",
            spec.name == "embodiment" ? spec.name : spec.flag);
  }
}

Options reference_options(Options options) {
  options.precision = name_of(graph::Precision::f32);
  options.recipe.clear();
  options.steps = 0;
  options.ignored_cameras.clear();
  return options;
}

std::vector<std::string> flags_that_decide_actions(const std::string& checkpoint, const Options& options) {
  const auto absolute_if_present = [](const std::string& name) {
    std::error_code error;
    return std::filesystem::exists(name, error) ? std::filesystem::absolute(name).string() : name;
  };
  std::vector<std::string> flags = {absolute_if_present(checkpoint)};
  for (const OptionSpec& spec : option_specs()) {
    if (!spec.decides_actions) continue;
    for (const std::string& value : spec.values_in(options)) {
      flags.insert(flags.end(), {std::string(spec.flag), spec.may_be_path ? absolute_if_present(value) : value});
    }
  }
  return flags;
}

}  // namespace sinew
