#include <fmt/ranges.h>

#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/support/loading.h"
#include "cli/support/profiling.h"
#include "cli/support/report.h"
#include "cli/support/tracing_flags.h"
#include "policy/options.h"
#include "serve/lerobot/zenoh.h"
#include "serve/systemd.h"
#include "serve/web.h"

namespace sinew::cli {
namespace {

struct ServeArguments : RunArguments {
  serve::Settings server;
  serve::lerobot::DeploymentSettings deployment;
};

Checkpoint describe_quietly(const ServeArguments& arguments) {
  Options quiet = arguments.options;
  quiet.on_warning = [](const std::string& /*message*/) {};
  return read_checkpoint(arguments.checkpoint, quiet, Purpose::describe);
}

/// Returns the protocol that the checkpoint's own framework speaks.
std::string usual_protocol(const ServeArguments& arguments) {
  if (!arguments.deployment.name.empty()) return "lerobot";
  return describe_quietly(arguments).processing.modalities ? "groot" : "openpi";
}

/// Refuses a deployment that cannot be served, before the weights are loaded.
void check_deployment(const ServeArguments& arguments, bool is_lerobot) {
  const auto& [name, semantics, cameras, fps, action_steps] = arguments.deployment;
  if (!is_lerobot) {
    if (name.empty() && semantics.empty() && cameras.empty() && !fps && !action_steps) return;
    fail("--deployment, --semantics, --cameras, --fps and --action-steps are only for --protocol lerobot");
  }
  if (name.empty()) fail("--protocol lerobot needs --deployment, which is the name that the robot asks for");
  if (!serve::lerobot::is_segment(name)) {
    fail("--deployment is {:?}, but must start with a letter or a digit, and hold only those and _ . -", name);
  }
  serve::lerobot::Contract(describe_quietly(arguments), arguments.deployment, {}, {[](const std::string& /*text*/) {}});
}

void explain_client(const serve::lerobot::Contract& contract, const std::string& address) {
  note(
      fmt::format("Give lerobot-rollout these flags:\n  --inference.type=remote --inference.endpoint=tcp/{} "
                  "--inference.deployment={} --inference.semantics={:?} --fps={:g}\n",
                  address, contract.deployment, contract.semantics, contract.fps));
  for (const serve::lerobot::Feature& feature : contract.features) {
    note(feature.is_image() ? fmt::format("  {} must be {}x{}\n", feature.name, feature.shape[1], feature.shape[0])
                            : fmt::format("  {} must be {}\n", feature.name, feature.names));
  }
}

std::string address_of(const std::string& host, int port) {
  return host.find(':') != std::string::npos ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

void announce(const serve::Settings& settings, const serve::Port& port, std::optional<int> metrics_port, bool as_json) {
  if (as_json) {
    print_json({{"protocol", settings.protocol},
                {"host", settings.host},
                {"port", port.number()},
                {"metrics_port", metrics_port ? Report(*metrics_port) : Report()}});
  } else {
    const char* const scheme =
        settings.protocol == "groot" ? "tcp://" : (settings.protocol == "openpi" ? "ws://" : "tcp/");
    fmt::print("Serving {}{}\n", scheme, address_of(settings.host, port.number()));
    if (metrics_port) fmt::print("Metrics at http://{}/metrics\n", address_of(settings.host, *metrics_port));
  }
  std::fflush(stdout);
}

void serve_until_stopped(const ServeArguments& arguments) {
  serve::Settings settings = arguments.server;
  if (settings.api_key.empty()) settings.api_key = environment("SINEW_API_KEY");
  if (settings.protocol.empty()) settings.protocol = usual_protocol(arguments);
  const bool is_groot = settings.protocol == "groot";
  const bool is_lerobot = settings.protocol == "lerobot";
  settings.logs_connections = true;
  serve::Port port(settings.host, settings.port.value_or(is_groot ? 5555 : (is_lerobot ? 7447 : 8000)));
  std::optional<serve::Port> metrics_port;
  if (settings.metrics_port == port.number()) fail("--metrics-port must differ from --port");
  if (settings.metrics_port) metrics_port.emplace(settings.host, *settings.metrics_port);
  if (!settings.record.empty()) serve::Recorder::prepare_folder(settings.record);
  const Reporter reporter = arguments.reporter();
  if (!port.is_loopback() && settings.api_key.empty()) {
    reporter.warn("anyone who reaches this port can use the policy; --api-key or SINEW_API_KEY restricts it");
  }

  check_deployment(arguments, is_lerobot);

  Engine engine(arguments.checkpoint, arguments.options, settings.max_batch);
  if (engine.checkpoint().processing.ensemble_coefficient && !is_lerobot) {
    reporter.warn(
        "this policy uses temporal ensembling, so a client must call it on every control step and execute only the "
        "first action, or else send \"elapsed_steps\"");
  }
  note("Warming up\n");
  const std::vector<std::string> flags = flags_that_decide_actions(arguments.checkpoint, arguments.options);
  serve::Service service(engine, settings, reporter, flags);
  serve::Web web(service);
  std::optional<serve::lerobot::Zenoh> zenoh;
  if (is_lerobot) {
    const serve::lerobot::Contract contract(engine.checkpoint(), arguments.deployment, flags, reporter);
    zenoh.emplace(service, contract);
    web.relay_to(zenoh->socket(), [&served = *zenoh] { served.close(); });
    explain_client(contract, address_of(settings.host, port.number()));
  }
  web.on_stopping([](int /*signal*/) {
    serve::notify_systemd("STOPPING=1");
    note("Shutting down after the requests that were accepted\n");
  });
  if (metrics_port) web.listen(*metrics_port, /*takes_robots=*/false);
  web.listen(port, /*takes_robots=*/true);
  const std::optional<int> own_metrics_port = is_groot || is_lerobot ? std::optional<int>() : port.number();
  announce(settings, port, metrics_port ? metrics_port->number() : own_metrics_port, arguments.json);
  serve::notify_systemd("READY=1");
  web.run();
  note("Stopped\n");
}

int run_serve(const ServeArguments& arguments) {
  prepare_backend(arguments);
  Profiling profiling(arguments, "inference");
  serve_until_stopped(arguments);
  profiling.conclude();
  return 0;
}

void add_limit_flags(CLI::App& command, serve::Settings& settings) {
  const auto add_limit = [&](const char* flag, int& limit, int highest, const char* help) {
    add_number(command, flag, limit, 1, highest, fmt::format("{} The default is {}.", help, limit))->group("LIMITS");
  };
  add_limit("--max-batch", settings.max_batch, 64, "Compute up to this many waiting requests in one batch.");
  add_limit("--max-connections", settings.max_connections, 4096, "Accept up to this many clients.");
  add_limit("--max-queue", settings.max_queue, 4096, "Let up to this many requests wait, and refuse further ones.");
  add_limit("--max-message", settings.max_message_mib, 1024, "Refuse a request that is larger than this many MiB.");
  add_limit("--timeout", settings.timeout_seconds, 3600,
            "Disconnect a client that answers no ping for this many seconds.");
}

void add_deployment_flags(CLI::App& command, serve::lerobot::DeploymentSettings& deployment) {
  const std::vector<CLI::Option*> flags = {
      add_text(command, "--deployment", deployment.name, "NAME", "Serve under this name, which the robot asks for."),
      add_list(
          command, "--cameras", deployment.cameras,
          "List the robot's cameras, as in front=640x480,wrist=640x480. The default is all of the checkpoint's, in "
          "the sizes that it records.")
          ->type_name("NAME=WxH,..."),
      add_number(command, "--fps", deployment.fps, 0.01, 10'000.0,
                 "Have the robot execute this many actions a second, as in the training data. The default is the "
                 "checkpoint's rate if it records one, and otherwise 30."),
      add_number(
          command, "--action-steps", deployment.action_steps, 1, static_cast<int>(kMaxHorizon),
          "Send this many actions of each chunk in the mode chunk. The default is the checkpoint's n_action_steps."),
      add_text(command, "--semantics", deployment.semantics, "TEXT",
               "Admit only robots that give this text, which names their units and calibration. The default is the "
               "deployment's name.")};
  for (CLI::Option* flag : flags) flag->group("LEROBOT'S PROTOCOL");
}

}  // namespace

void add_serve_command(CLI::App& app, Invocation& invocation) {
  const auto [command, arguments] = add_command(
      app, invocation, run_serve,
      {.name = "serve",
       .summary = "Serve a policy to robots over the network.",
       .details = "Robots connect with LeRobot's remote inference, openpi's WebSocket client or Isaac-GR00T's "
                  "ZeroMQ client, send observations, and receive actions. Press Ctrl-C to stop the server.",
       .examples = {"sinew serve CHECKPOINT --device cuda --port 8000",
                    "sinew serve CHECKPOINT --protocol lerobot --deployment arm"}});
  serve::Settings& settings = arguments.server;
  add_choice(command, "--protocol", settings.protocol, {"openpi", "groot", "lerobot"},
             "Use this protocol. The default is lerobot with --deployment, groot for Isaac-GR00T's checkpoints, and "
             "otherwise openpi.");
  add_policy_flags(command, arguments);
  add_text(command, "--host", settings.host, "ADDRESS",
           "Listen on this address. The default is 127.0.0.1, which only this machine can reach. Give 0.0.0.0 to "
           "accept other machines.");
  add_number(command, "--port", settings.port, 0, 65535,
             "Listen on this port, or on any free port if it is 0. The default is 8000 for openpi, 5555 for groot, and "
             "7447 for lerobot.");
  add_number(command, "--metrics-port", settings.metrics_port, 0, 65535,
             "Serve Prometheus metrics (/metrics) and a health check (/healthz) on this port. With openpi, the main "
             "port serves them too.");
  add_text(command, "--api-key", settings.api_key, "KEY",
           "Refuse clients that do not send this key. The default is $SINEW_API_KEY.");
  command.add_option("--default-prompt", settings.default_prompt, "Use this instruction for requests that have none.");
  add_text(command, "--record", settings.record, "DIR",
           "Save each request in this folder, so that `sinew infer` can replay it.");
  add_deployment_flags(command, arguments.deployment);
  add_limit_flags(command, settings);
  add_profiling_flags(command, arguments);
}

}  // namespace sinew::cli
