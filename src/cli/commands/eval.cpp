#include <fmt/ranges.h>
#include <openssl/rand.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/process.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/support/loading.h"
#include "cli/support/profiling.h"
#include "cli/support/report.h"
#include "cli/support/simulator.h"
#include "cli/support/tracing_flags.h"
#include "graph/precision.h"
#include "policy/loader.h"
#include "policy/options.h"
#include "serve/openpi_protocol.h"
#include "serve/web.h"

namespace sinew::cli {
namespace {

struct EvalArguments : RunArguments {
  Simulation simulation;
  std::string api_key;
  int max_batch = 8;
  Index videos = 2;
  bool is_watched = false;
  int port = 0;

  // The evaluation protocol decides those of these that are not set.
  std::string protocol;
  std::string tasks;
  std::optional<int> max_steps;
  std::optional<int> replan;
  std::vector<std::string> cameras;
  std::string ablation;
  std::optional<int> timeout;

  std::string delay;  ///< This is a number of milliseconds, or "measured".
  std::string on_delay;

  // These are for a Gymnasium environment.
  std::vector<std::string> env_arguments;
  std::string pixels_key;
  std::string state_key;
  std::string success_key;
  std::optional<std::string> prompt;
  std::optional<double> rate;
  std::string idle_action;

  const CLI::App* parser = nullptr;  ///< This tells which flags were given.
};

Report delay_of(const std::string& text) {
  if (text.empty() || text == "measured") return or_null(text);
  constexpr double kLongest = 60'000;
  double milliseconds = 0;
  if (!CLI::detail::lexical_cast(text, milliseconds) || std::isnan(milliseconds) || milliseconds < 0 ||
      milliseconds > kLongest) {
    fail("--delay-ms must be measured, or a number from 0 to {}, but is {:?}", kLongest, text);
  }
  return milliseconds;
}

HostCall evaluation_call(const char* action, const EvalArguments& arguments, const Report& more = {}) {
  Report request = {{"checkpoint", arguments.checkpoint},
                    {"protocol", or_null(arguments.protocol)},
                    {"tasks", or_null(arguments.tasks)},
                    {"max_steps", or_null(arguments.max_steps)},
                    {"replan", or_null(arguments.replan)},
                    {"cameras", arguments.cameras},
                    {"ablate", or_null(arguments.ablation)},
                    {"timeout", or_null(arguments.timeout)},
                    {"delay_ms", delay_of(arguments.delay)},
                    {"on_delay", or_null(arguments.on_delay)},
                    {"env_args", arguments.env_arguments},
                    {"pixels_key", or_null(arguments.pixels_key)},
                    {"state_key", or_null(arguments.state_key)},
                    {"success_key", or_null(arguments.success_key)},
                    {"prompt", or_null(arguments.prompt)},
                    {"rate", or_null(arguments.rate)},
                    {"idle_action", or_null(arguments.idle_action)},
                    {"videos", arguments.videos},
                    {"watch", arguments.is_watched},
                    {"port", arguments.port},
                    {"policy", nullptr}};
  if (!more.is_null()) request.update(more);
  return simulator_call(action, arguments.simulation, arguments.json, request);
}

/// The key is passed in the environment, which other users cannot read.
pid_t start_simulator(const HostCall& call, const std::string& api_key = "") {
  return spawn_host(call, "SINEW_API_KEY=" + api_key);
}

std::string random_key() {
  std::array<unsigned char, 16> bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1) fail("the system gives no random numbers");
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

Report describe_policy(const Engine& engine) {
  const Recipe& recipe = engine.checkpoint().recipe;
  return {{"precision", name_of(recipe.precision)},
          {"float_layers", recipe.float_layers},
          {"arithmetic", engine.device().arithmetic()},
          {"denoising_steps", engine.checkpoint().info().steps}};
}

/// The simulator prints its own message for the statuses that it chooses. This prints one for any other status.
int wait_for_simulator(pid_t child, const HostCall& call) {
  const int status = wait_for(child);
  for (const int own : {0, kBadInput, kMachineFailure, kBySignal + SIGHUP, kBySignal + SIGINT, kBySignal + SIGTERM}) {
    if (status == own) return status;
  }
  note(fmt::format("error: {} ended with {}\n", call.python,
                   status > kBySignal ? strsignal(status - kBySignal) : fmt::format("status {}", status)));
  return kMachineFailure;
}

int serve_simulators(const EvalArguments& arguments, const Report& rollouts) {
  // The workers connect to a server as robots would, so that waiting requests are computed as one batch.
  const int workers = arguments.simulation.worker_count();
  serve::Settings settings{.protocol = "openpi", .api_key = random_key(), .timeout_seconds = 3600};
  settings.max_batch = std::min(workers, arguments.max_batch);
  settings.max_connections = settings.max_queue = 2 * workers + 1;
  serve::Port port(settings.host, 0);
  // An evaluation sends implausible observations on purpose, to fingerprint the policy and to test its inputs.
  Options unguarded = arguments.options;
  unguarded.guards = "off";
  Engine engine(arguments.checkpoint, unguarded, settings.max_batch);
  serve::Service service(engine, settings, arguments.reporter(), {});
  serve::Web web(service);
  web.listen(port, /*takes_robots=*/true);

  const DeviceStatus device = engine.runner().status();
  const Report own = {
      {"url", fmt::format("ws://{}:{}", settings.host, port.number())},
      {"profile", rollouts},
      {"policy", describe_policy(engine)},
      {"flags", fmt::to_string(fmt::join(flags_that_decide_actions(arguments.checkpoint, arguments.options), " "))},
      {"machine",
       {{"device", device.name.empty() ? "cpu" : device.name},
        {"threads", device.threads},
        {"max_batch", settings.max_batch}}}};
  const HostCall call = evaluation_call("eval", arguments, own);
  const pid_t child = start_simulator(call, settings.api_key);
  // The workers are stopped before the server, or they would count the lost connection as crashed episodes.
  web.on_stopping([child](int signal) { kill(child, signal); });
  {
    const std::jthread watcher([&] {
      wait_for(child, WNOWAIT);
      web.stop();
    });
    web.run();
  }
  return wait_for_simulator(child, call);
}

int evaluate_checkpoint(const EvalArguments& arguments) {
  prepare_backend(arguments);
  // A policy that does not fit, and then a missing simulator, are reported before the weights are prepared.
  Options quiet = arguments.options;
  quiet.on_warning = [](const std::string& /*message*/) {};
  const Report about = serve::openpi::describe(read_checkpoint(arguments.checkpoint, quiet, Purpose::run));
  const HostCall check = evaluation_call("check", arguments, {{"about", about}});
  if (const int status = wait_for_simulator(start_simulator(check), check)) return status;
  Profiling profiling(arguments, "inference");
  const int status = serve_simulators(arguments, profiling.ask_for_rollouts());
  profiling.conclude();
  return status;
}

int evaluate_server(const EvalArguments& arguments) {
  const std::string key = arguments.api_key.empty() ? environment("SINEW_API_KEY") : arguments.api_key;
  Profiling profiling(arguments, /*role=*/"");
  const HostCall call =
      evaluation_call("eval", arguments, {{"url", arguments.checkpoint}, {"profile", profiling.ask_for_rollouts()}});
  if (!arguments.profiling) {
    setenv("SINEW_API_KEY", key.c_str(), 1);
    become_host(call);
  }
  const int status = wait_for_simulator(start_simulator(call, key), call);
  profiling.conclude();
  return status;
}

int run_eval(const EvalArguments& arguments) {
  const bool is_server = arguments.checkpoint.starts_with("ws://") || arguments.checkpoint.starts_with("wss://");
  for (const CLI::Option* option : arguments.parser->parse_order()) {
    if (is_server && option->get_group() == kLoadingGroup) fail("{} is the server's to choose", option->get_name());
    if (!is_server && option->get_name() == "--api-key") fail("--api-key is for a server, given as ws://HOST:PORT");
  }
  if (!is_one_of(arguments.options.guards, {"", "off"})) {
    fail("--guards is for a real robot, and is always off in a simulation");
  }
  if (is_server) return evaluate_server(arguments);
  if (arguments.checkpoint.find(':') != std::string::npos && !is_folder(arguments.checkpoint)) {
    fail_in(arguments.checkpoint, "there is no such folder; a server is given as ws://HOST:PORT");
  }
  return evaluate_checkpoint(arguments);
}

void add_protocol_flags(CLI::App& command, EvalArguments& arguments) {
  command.option_defaults()->group("EVALUATION PROTOCOL");
  add_choice(command, "--protocol", arguments.protocol, {"lerobot", "openpi", "groot"},
             "On LIBERO, follow this project's evaluation settings. They give the defaults for --episodes, --max-steps "
             "and --replan. By default, Sinew chooses by the policy's cameras and groups.");
  add_text(command, "--tasks", arguments.tasks, "0,3-5", "Run only these tasks.");
  add_number(command, "--max-steps", arguments.max_steps, 1, 100'000,
             "End an episode as a failure after this many steps.");
  add_number(command, "--replan", arguments.replan, 1, 100'000,
             "Execute this many actions of each chunk before asking the policy again.");
  add_list(command, "--cameras", arguments.cameras,
           "Give the policy's name for each of the environment's cameras. LIBERO has a scene camera and a wrist "
           "camera. For a Gymnasium environment, give pairs such as top=front, with the environment's name first.");
  add_choice(command, "--ablate", arguments.ablation, {"instruction", "image"},
             "Test whether the policy uses an input, by giving it another task's instruction or black images.");
  add_number(command, "--timeout", arguments.timeout, 1, 86'400,
             "Count an episode as crashed if the simulator needs more than this many seconds to start, to reset or to "
             "step. The default is 300.");
  CLI::Option* delay = add_text(command, "--delay-ms", arguments.delay, "N|measured",
                                "Let simulated time run on for this long while each chunk is computed. With measured, "
                                "Sinew times the policy once, before the first episode.");
  add_choice(
      command, "--on-delay", arguments.on_delay, {"wait", "switch", "rtc"},
      "During that delay, let the robot stand still (wait), keep moving until the new chunk arrives (switch), or "
      "use real-time chunking (rtc). The default is wait.")
      ->needs(delay);
}

void add_gymnasium_flags(CLI::App& command, EvalArguments& arguments) {
  command.option_defaults()->group("GYMNASIUM ENVIRONMENTS");
  command
      .add_option(
          "--env-arg", arguments.env_arguments,
          "Make the environment with this keyword argument. The value is JSON, or else text. Repeat the flag for more.")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  add_text(command, "--pixels-key", arguments.pixels_key, "KEY,...",
           "Take the images from these keys of the observation. The default is pixels.");
  add_text(command, "--state-key", arguments.state_key, "KEY,...",
           "Take the robot's state from these keys of the observation. The default is agent_pos.");
  add_text(command, "--success-key", arguments.success_key, "KEY",
           "Count an episode as a success once this key of its info is true. The default is is_success.");
  command
      .add_option("--prompt", arguments.prompt,
                  "Give the policy this instruction. The default is the environment's task_description.")
      ->type_name("TEXT");
  add_number(command, "--rate", arguments.rate, 1e-3, 1e5,
             "Assume that the environment takes this many steps a second. The default is its render_fps.");
  add_choice(command, "--idle-action", arguments.idle_action, {"repeat", "zero", "zero-but-gripper"},
             "While the robot waits for a chunk, repeat its last action, or send zeros if actions are changes. With "
             "zero-but-gripper, the last value is repeated. The default is repeat.");
}

}  // namespace

void add_eval_command(CLI::App& app, Invocation& invocation) {
  const auto [command, arguments] =
      add_command(app, invocation, run_eval,
                  {.name = "eval",
                   .summary = "Measure a policy's success rate in simulation.",
                   .details = "The policy controls a simulated robot in Sinew's small tabletop scene, in the LIBERO "
                              "benchmark, or in any Gymnasium environment. The command saves the results, videos and "
                              "an HTML report. If it is "
                              "interrupted, run the same command again to resume.",
                   .examples = {"sinew eval demo --env tabletop --episodes 30",
                                "sinew eval demo --env tabletop_moving --delay-ms 300 --on-delay rtc"}});
  arguments.parser = &command;
  add_text(command, "--env", arguments.simulation.env, "NAME",
           "Use this environment: tabletop, tabletop_moving, libero_spatial, libero_object, libero_goal, libero_90, "
           "libero_long (or libero_10), a Gymnasium id such as gym_pusht/PushT-v0, or module:function for your own.")
      ->required();
  add_simulation_flags(command, arguments.simulation);
  add_policy_flags(command, arguments);
  command.get_option("CHECKPOINT")
      ->description(
          "Give a checkpoint folder, a Hugging Face model id, `demo` for the small policy that comes with Sinew, or a "
          "running openpi server as ws://HOST:PORT.");
  add_text(command, "--output", arguments.simulation.output, "DIR",
           "Save the results in this folder. The default is a subfolder of eval.");
  add_number<Index>(command, "--videos", arguments.videos, 0, kMaxEpisodes,
                    "Save videos of this many episodes of each task, failures first. The default is 2.");
  CLI::Option* watch = command.add_flag("--watch", arguments.is_watched,
                                        "Show the cameras live on a web page, and run no faster than real time.");
  add_number(command, "--port", arguments.port, 0, 65535,
             "Serve that page on this port of localhost. The default is any free port.")
      ->needs(watch);
  add_text(command, "--api-key", arguments.api_key, "KEY",
           "When evaluating a server, send it this key. The default is $SINEW_API_KEY.");
  add_number(command, "--max-batch", arguments.max_batch, 1, 64,
             "Compute up to this many observations in one batch. The default is 8.")
      ->group(kLoadingGroup);
  add_protocol_flags(command, arguments);
  add_gymnasium_flags(command, arguments);
  add_profiling_flags(command, arguments);
}

}  // namespace sinew::cli
