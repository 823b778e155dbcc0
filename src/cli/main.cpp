#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <charconv>

#include "backends/cpu/backend.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "graph/passes/passes.h"
#include "policy/checkpoint.h"

namespace sinew::cli {
namespace {

constexpr int kBadInput = 2;
constexpr int kFailure = 3;

/// CLI11 on its own would read 010 as eight, and wrap a negative seed around.
template <class Number>
CLI::Option* add_number(CLI::App& command, const std::string& flag, Number& number, Number lowest, Number highest,
                        const std::string& help) {
  const auto parse = [=, &number](const std::string& text) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size() || number < lowest || number > highest) {
      fail("{} must be a whole number from {} to {}, but is {:?}", flag, lowest, highest, text);
    }
  };
  return command.add_option_function<std::string>(flag, parse, help)->type_name("N");
}

CLI::Option* add_path(CLI::App& command, const std::string& flag, std::string& path, const std::string& type,
                      const std::string& help) {
  const auto not_empty = [](const std::string& text) { return std::string(text.empty() ? "it is empty" : ""); };
  return command.add_option(flag, path, help)->type_name(type)->check(not_empty);
}

CLI::App& add_policy_command(CLI::App& app, const char* name, const char* help, Arguments& arguments,
                             void (*run)(const Arguments&)) {
  CLI::App& command = *app.add_subcommand(name, help)->callback([&arguments, run] { run(arguments); });
  add_path(command, "CHECKPOINT", arguments.checkpoint, "",
           "A checkpoint's folder, a training run's folder, or a hub id")
      ->required();
  command.add_flag("--json", arguments.json, "Print the result as one JSON object");

  Options& options = arguments.options;
  const auto loading = [](CLI::Option* option) { return option->group("LOADING"); };
  loading(add_path(command, "--tokenizer", options.tokenizer, "PATH",
                   "tokenizer.json, tokenizer.model, their folder, or a hub id"));
  loading(add_path(command, "--backbone", options.backbone, "DIR",
                   "GR00T: the folder with the backbone's config and tokenizer"));
  loading(add_path(command, "--embodiment", options.embodiment, "TAG", "GR00T: the robot. Default: the observation's"));
  loading(add_path(command, "--robot", options.robot, "NAME|FILE",
                   "π: an openpi config such as pi05_libero, or a robot file"));
  loading(add_path(command, "--statistics", options.statistics, "PATH", "openpi: a norm_stats.json, or its folder"));
  loading(
      add_path(command, "--base", options.base, "CHECKPOINT", "PEFT: the checkpoint that the adapter was trained on"));
  loading(add_path(command, "--preprocessing", options.preprocessing, "PROFILE",
                   "openpi, lerobot-0.3, lerobot-0.4, lerobot-0.5, groot-letterbox or groot-no-letterbox. Default: "
                   "what the checkpoint suggests"));
  loading(command.add_option("--device", options.device, "Where to run: cpu"));
  loading(command.add_option("--backend", options.backend, "What runs the graph: cpu"));
  loading(command.add_option("--precision", options.precision, "The arithmetic: f32"));
  loading(
      add_number(command, "--threads", options.threads, 1, cpu::kMaxThreads, "Default: one for each available CPU"));
  loading(add_number(command, "--steps", options.steps, 1, models::kMaxSteps,
                     "Denoising steps. Default: the checkpoint's"));
  loading(command.add_option("--simd", options.simd, "avx512, avx2, sse2 or neon. Default: the best"));
  loading(command.add_option("--disable-pass", options.disabled_passes,
                             fmt::format("Leave out a graph pass: {}", fmt::join(graph::pass_names(), ", "))))
      ->type_name("NAME,...")
      ->delimiter(',')
      ->allow_extra_args(false);
  return command;
}

void add_request_flags(CLI::App& command, Arguments& arguments) {
  add_path(command, "--observation", arguments.observation, "OBS.json", "The prompt, the state and the images' paths")
      ->required();
  CLI::Option* noise = add_path(command, "--noise", arguments.noise, "NOISE.npy", "The initial noise");
  add_number<std::uint64_t>(command, "--seed", arguments.seed, 0, UINT64_MAX,
                            "Draw the noise from this seed. Default: 0")
      ->excludes(noise);
  add_path(command, "--output", arguments.output, "ACTIONS.npy", "Save the actions as float32 [horizon, action_dim]")
      ->each(check_writable);
}

int run(int argc, char** argv) {
  Arguments arguments;
  Terminal terminal;
  arguments.options.on_warning = [&](const std::string& message) { terminal.warn(message); };
  arguments.options.on_progress = [&](const std::string& task, double fraction) { terminal.progress(task, fraction); };

  CLI::App app("Sinew runs robot vision-language-action policies.", "sinew");
  app.set_version_flag("--version", "sinew " SINEW_VERSION);
  app.require_subcommand(0, 1);

  CLI::App& infer_command =
      add_policy_command(app, "infer", "Compute the action chunk for one observation", arguments, infer);
  add_request_flags(infer_command, arguments);
  add_path(infer_command, "--plot", arguments.plot, "CHUNK.svg", "Save a picture of the chunk")->each(check_writable);

  CLI::App& bench_command =
      add_policy_command(app, "bench", "Time a policy, from decoded images to robot units", arguments, bench);
  add_request_flags(bench_command, arguments);
  add_number(bench_command, "--runs", arguments.runs, 1, 1'000'000, "Timed runs. Default: 10");
  add_number(bench_command, "--warmup", arguments.warmup, 0, 1'000'000, "Untimed runs before them. Default: 1");

  CLI::App& info_command = add_policy_command(
      app, "info", "Show what a checkpoint takes and gives, and what is assumed of it", arguments, info);
  CLI::Option* observation = add_path(info_command, "--observation", arguments.observation, "OBS.json",
                                      "Also show its final prompt, and save its images as the model sees them");
  add_path(info_command, "--images", arguments.images, "DIR", "Where to save them. Default: model-view")
      ->needs(observation);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    fail("{}; see --help", error.what());
  }
  if (app.get_subcommands().empty()) {
    note(app.help());
    return kBadInput;
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) fail("cannot write to standard output");
  return 0;
}

int report(int status, const char* kind, const char* message) {
  std::fprintf(stderr, "%s: %s\n", kind, message);
  return status;
}

}  // namespace
}  // namespace sinew::cli

int main(int argc, char** argv) {
  namespace cli = sinew::cli;
  try {
    return cli::run(argc, argv);
  } catch (const sinew::Error& error) {
    return cli::report(cli::kBadInput, "error", error.what());
  } catch (const std::bad_alloc&) {
    return cli::report(cli::kFailure, "error", "out of memory");
  } catch (const std::system_error& error) {
    return cli::report(cli::kFailure, "error", error.what());
  } catch (const std::exception& error) {
    return cli::report(cli::kFailure, "internal error", error.what());
  }
}
