#include "cli/command_line.h"

#include <cerrno>
#include <csignal>

#include "base/shortage.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "runtime/device.h"

namespace sinew::cli {
namespace {

constexpr const char* kProgramDescription =
    "Sinew runs, serves, fine-tunes and evaluates policies for robots. It runs SmolVLA, ACT, π0, π0.5 and GR00T.\n\n"
    "A policy is a trained model that takes an observation (camera images, the robot's state and an instruction) and "
    "predicts an action chunk (the robot's next several actions). A checkpoint is the folder that holds a policy.";

constexpr const char* kProgramFooter = R"(EXAMPLES:
  sinew info demo
  sinew infer CHECKPOINT --observation observation.json
  sinew serve CHECKPOINT --device cuda

Run `sinew COMMAND --help` to see the flags of a command.
The exit status is 0 on success, 1 if a check or a comparison failed,
2 for bad input, and 3 if the machine or a device failed.)";

void add_commands(CLI::App& app, Invocation& invocation) {
  const auto add_group = [&](const char* title, std::initializer_list<void (*)(CLI::App&, Invocation&)> commands) {
    for (const auto add : commands) {
      add(app, invocation);
      app.get_subcommands({}).back()->group(title);
    }
  };
  add_group("COMMANDS TO RUN A POLICY", {add_info_command, add_infer_command, add_serve_command, add_bench_command,
                                         add_verify_command, add_tune_command});
  add_group("COMMANDS TO TRAIN AND EVALUATE", {add_train_command, add_eval_command, add_dataset_command});
  add_group("COMMANDS TO SET UP", {add_doctor_command, add_build_torch_command, add_build_data_command});
  add_group("COMMANDS TO PROFILE AND PORT",
            {add_analyze_command, add_compare_command, add_scan_command, add_snapshot_command, add_diff_command});
}

int run_command_line(int argc, char** argv, train::Python python) {
  Invocation invocation{.words = {argv, argv + argc}, .host = python};
  CLI::App app(kProgramDescription, "sinew");
  app.get_formatter()->enable_footer_formatting(false);
  app.footer(kProgramFooter);
  app.set_help_flag("-h,--help", "Print this help.");
  app.set_version_flag("--version", "sinew " SINEW_VERSION, "Print Sinew's version.");
  app.require_subcommand(0, 1);
  add_commands(app, invocation);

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
  return invocation.status;
}

void flush_standard_output() {
  constexpr const char* kMessage = "cannot write to standard output";
  if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category(), kMessage);
  // An earlier flush may have failed, and its cause is no longer known.
  if (std::ferror(stdout) != 0) throw std::system_error(std::make_error_code(std::errc::io_error), kMessage);
}

int report_error(int status, const char* kind, const char* message) {
  std::fprintf(stderr, "%s: %s\n", kind, printable(message, "\n\t").c_str());
  return status;
}

}  // namespace
}  // namespace sinew::cli

int sinew_command(int argc, char** argv, sinew::train::Python python) {
  namespace cli = sinew::cli;
  std::signal(SIGXFSZ, SIG_IGN);  // A file size limit then gives an error message, as a full disk does.
  try {
    const int status = cli::run_command_line(argc, argv, python);
    cli::flush_standard_output();
    return status;
  } catch (const sinew::Error& error) {
    return cli::report_error(sinew::is_shortage(error) ? cli::kMachineFailure : cli::kBadInput, "error", error.what());
  } catch (const std::bad_alloc&) {
    return cli::report_error(cli::kMachineFailure, "error", "out of memory");
  } catch (const std::system_error& error) {
    return cli::report_error(cli::kMachineFailure, "error", error.what());
  } catch (const sinew::DeviceFailure& error) {
    return cli::report_error(cli::kMachineFailure, "error", error.what());
  } catch (const std::exception& error) {
    return cli::report_error(cli::kMachineFailure, "internal error", error.what());
  }
}
