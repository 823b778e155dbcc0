#include <fmt/ranges.h>

#include <set>

#include "base/file.h"
#include "base/installation.h"
#include "cli/commands/commands.h"
#include "cli/support/python_backend.h"
#include "cli/support/relative_error.h"
#include "cli/support/report.h"
#include "cli/support/timing.h"
#include "families/table.h"
#include "formats/npy.h"
#include "policy/engine.h"

namespace sinew::cli {
namespace {

struct DoctorArguments : CommandArguments {
  std::string device;  ///< If this is empty, every device is tested.
  std::string report_file;
  std::string dataset;
  std::vector<std::string> policy;  ///< These are a checkpoint and its flags, as `sinew infer` takes them.
};

/// In bf16 and f16, the root mean square error may be this fraction of the actions' standard deviation.
constexpr double kHalfLimit = 0.02;

double largest_difference(const Actions& actions, const std::vector<float>& expected) {
  double largest = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    largest = std::max<double>(largest, std::abs(actions.values.at(i) - expected[i]));
  }
  return largest;
}

Report choices_of(const std::vector<KernelTiming>& timings) {
  Report choices = Report::array();
  for (const KernelTiming& timing : timings) {
    Report times;
    for (std::size_t i = 0; i < timing.kernels.size(); ++i) times[timing.kernels[i]] = timing.microseconds[i];
    choices.push_back({{"operation", timing.operation},
                       {"shapes", timing.shapes},
                       {"chosen", timing.kernels[timing.fastest()]},
                       {"microseconds", times}});
  }
  return choices;
}

void print_choices(const Report& choices) {
  std::map<std::string, std::map<std::string, int>> wins;
  for (const Report& choice : choices) ++wins[choice["operation"]][choice["chosen"]];
  for (const auto& [operation, of_kernels] : wins) {
    std::vector<std::string> parts;
    for (const auto& [kernel, count] : of_kernels) {
      parts.push_back(fmt::format("{} for {} {}", kernel, count, count == 1 ? "shape" : "shapes"));
    }
    print_field("  Fastest", "{}: {}", operation, fmt::join(parts, ", "));
  }
}

/// Runs the self-tests on one back end and device.
class Examination {
 public:
  Examination(const Reporter& reporter, const BackendEntry& backend, const std::string& device)
      : options_{.device = device, .backend = std::string(backend.name), .on_progress = reporter.on_progress},
        report_{{"backend", backend.name}, {"device", device}, {"passed", true}, {"cases", Report::array()}} {
    options_.on_warning = [this](const std::string& message) { warnings_.insert(message); };
    if (!backend.python) report_.update({{"device_name", cpu_name()}, {"simd", open_device(options_)->arithmetic()}});
    for (const graph::Precision precision : backend.precisions) {
      // On a CPU, the default precision is f32, and `sinew verify` checks the others.
      if (precision == graph::Precision::f32 || device != "cpu") run_all(std::string(name_of(precision)));
    }
    if (backend.python) {
      report_.update(
          {{"captured", is_captured_}, {"fused", fused_}, {"dropped", dropped_}, {"kernel_choices", choices_}});
    }
    report_["warnings"] = warnings_;
  }

  const Report& report() const { return report_; }

 private:
  void run_all(const std::string& precision) {
    options_.precision = precision;
    std::vector<SelfTest> tests;
    for (const Family& family : families()) {
      tests.insert(tests.end(), family.self_tests.begin(), family.self_tests.end());
    }
    for (const SelfTest& test : tests) {
      Report result = {{"model", test.model}, {"precision", precision}, {"passed", false}};
      try {
        run(test, result);
      } catch (const UnsupportedPrecision& error) {
        return options_.on_warning(error.what());
      } catch (const std::runtime_error& error) {
        result["failure"] = error.what();
      }
      if (!result["passed"].get<bool>()) report_["passed"] = false;
      report_["cases"].push_back(result);
    }
  }

  void run(const SelfTest& test, Report& result) {
    const Path folder = installed_file(test.folder);
    const Observation observation = read_observation(folder / "observation.json");
    options_.tokenizer = !test.tokenizer.empty() ? installed_file(test.tokenizer) : "";
    options_.backbone = !test.backbone.empty() ? installed_file(test.backbone) : "";
    options_.embodiment = observation.embodiment;
    options_.preprocessing = test.preprocessing;
    Engine engine(folder / "checkpoint", options_);
    const std::vector<float> noise =
        engine.checkpoint().model.steps > 0 ? read_npy(folder / "noise.npy").floats() : std::vector<float>();
    const Actions actions = engine.run(engine.prepare(observation), noise);
    const std::vector<float> expected = read_npy(folder / "actions.npy").floats();
    const bool is_float = options_.precision == "f32" && !engine.runner().status().rounds_float32;
    const double error =
        is_float ? largest_difference(actions, expected) : relative_error(actions, expected, !noise.empty());
    const double limit = is_float ? test.tolerance : kHalfLimit;
    result.update({{"passed", error <= limit}, {"error", error}, {"limit", limit}});
    if (const DeviceStatus status = engine.runner().status(); !status.pytorch_version.empty()) {
      report_.update(
          {{"device_name", options_.device == "cpu" ? cpu_name() : status.name}, {"pytorch", status.pytorch_version}});
      is_captured_ = status.is_captured && (is_captured_ || report_["cases"].empty());
      fused_.insert(status.fused_operators.begin(), status.fused_operators.end());
      dropped_.insert(status.dropped_operators.begin(), status.dropped_operators.end());
      choices_ = choices_of(status.kernel_timings);
    }
  }

  Options options_;
  Report report_;
  bool is_captured_ = false;
  std::set<std::string> fused_;
  std::set<std::string> dropped_;
  std::set<std::string> warnings_;
  Report choices_ = Report::array();
};

void print_findings(const Report& r) {
  const auto text = [](const Report& of, const char* key) { return of.value(key, "unknown"); };
  const auto words = [&](const char* key) { return r.value(key, std::vector<std::string>()); };
  fmt::print("--backend {} --device {}\n", text(r, "backend"), text(r, "device"));
  print_field("  Device", "{}, {}", text(r, "device_name"),
              r.contains("simd") ? text(r, "simd") : "through PyTorch " + text(r, "pytorch"));
  if (r.contains("captured")) {
    print_field("  Calls", "{}", r["captured"].get<bool>() ? "captured and replayed" : "eager");
  }
  if (!words("fused").empty()) print_field("  Fused", "{}", fmt::join(words("fused"), ", "));
  if (!words("dropped").empty()) print_field("  Dropped", "{}", fmt::join(words("dropped"), ", "));
  print_choices(r.value("kernel_choices", Report::array()));
  for (const std::string& warning : words("warnings")) print_field("  Warning", "{}", warning);
  for (const Report& one : r["cases"]) {
    const std::string outcome =
        one.contains("failure")
            ? text(one, "failure")
            : fmt::format("{} {:.1e}, limit {:.0e}", one["limit"] == kHalfLimit ? "relative error" : "largest error",
                          one["error"].get<double>(), one["limit"].get<double>());
    print_field(one["passed"].get<bool>() ? "  PASS" : "  FAIL", "{:<12}{:<5}{}", text(one, "model"),
                text(one, "precision"), outcome);
  }
  fmt::print("\n");
  std::fflush(stdout);
}

using DeviceList = std::vector<std::pair<const BackendEntry*, std::string>>;

/// Lists each back end's devices, and moves into Python first if a back end that needs it is built or is required.
DeviceList devices_to_test(const DoctorArguments& arguments) {
  const std::string& chosen = arguments.device;
  const BackendEntry* required = chosen.empty() ? nullptr : &target_of({.device = chosen}).backend;
  DeviceList devices;
  for (const BackendEntry& backend : backends()) {
    if (!chosen.empty() && !is_one_of(chosen.substr(0, chosen.find(':')), backend.device_kinds)) continue;
    if (backend.python) {
      if (&backend != required && !backend.python->is_built("")) continue;
      move_into_python(*arguments.invocation, chosen.empty() ? "all" : chosen);
    }
    for (const std::string& device : chosen.empty() ? backend.list_devices() : std::vector{chosen}) {
      open_device({.device = device, .backend = std::string(backend.name)})->check_available();
      devices.emplace_back(&backend, device);
    }
  }
  return devices;
}

void warn_of_missing_devices(const DeviceList& devices, const Reporter& reporter) {
  for (const std::string_view kind : python_backend().device_kinds) {
    const auto is_of_kind = [&](const auto& device) { return device.second.starts_with(kind); };
    if (std::ranges::none_of(devices, is_of_kind) && python_module().is_built(std::string(kind))) {
      reporter.warn(
          fmt::format("the {} back end is built for {}, but PyTorch sees no such device", python_backend().name, kind));
    }
  }
}

[[noreturn]] void write_report(const DoctorArguments& arguments) {
  check_writable(arguments.report_file);
  const auto& policy = arguments.policy;
  if (!policy.empty() && policy[0].starts_with('-')) fail("the first word after -- must be the checkpoint");
  std::vector<std::string> words = {own_binary(), python_module().folder(), arguments.device, arguments.report_file,
                                    arguments.dataset};
  words.insert(words.end(), policy.begin(), policy.end());
  if (policy.empty()) {
    const Path example = installed_file("examples/random");
    words.insert(words.end(), {example / "checkpoint", "--observation", example / "observation.json"});
  }
  target_of({.device = arguments.device});
  become_module_host("device_report", words);
}

int run_doctor(const DoctorArguments& arguments) {
  if (!arguments.report_file.empty()) write_report(arguments);
  const DeviceList devices = devices_to_test(arguments);
  const bool is_built = python_module().is_built("");
  Report report = {{"version", SINEW_VERSION},
                   {"passed", true},
                   {python_backend().name, is_built ? Report(python_module().folder().string()) : Report()}};
  for (const auto& [backend, device] : devices) {
    const Report own = Examination(arguments.reporter(), *backend, device).report();
    if (!own["passed"].get<bool>()) report["passed"] = false;
    report["devices"].push_back(own);
    if (!arguments.json) print_findings(own);
  }
  if (arguments.device.empty()) warn_of_missing_devices(devices, arguments.reporter());
  const bool passed = report["passed"];
  if (arguments.json) {
    print_json(report);
  } else if (!is_built) {
    fmt::print(
        "The torch back end is not built, so Sinew did not look for GPUs or NPUs. Run `sinew build-torch` to build "
        "it.\n");
  } else {
    fmt::print("{}\n", passed ? "All passed."
                              : "Some tests failed. Do not control a robot with a device or precision that failed.");
  }
  return status_of(passed);
}

}  // namespace

void add_doctor_command(CLI::App& app, Invocation& invocation) {
  const auto [command, arguments] = add_command(
      app, invocation, run_doctor,
      {.name = "doctor",
       .summary = "List the devices, and test that each computes correctly.",
       .details = "The command runs a tiny version of each model on each device, and compares the actions "
                  "with known results. The exit status is 1 if a test fails.",
       .examples = {"sinew doctor --device cuda",
                    "sinew doctor --device cuda --report report.json -- CHECKPOINT --observation observation.json"}});
  CLI::Option* device = add_text(command, "--device", arguments.device, "DEVICE",
                                 "Test only this device: cpu, cuda[:N] (an NVIDIA GPU) or npu[:N] (an Ascend NPU).");
  add_json_flag(command, arguments);
  CLI::Option* report = add_text(command, "--report", arguments.report_file, "FILE",
                                 "Also time, check and profile one policy on the device, and save everything in this "
                                 "JSON file, which you can send to Sinew's developers.")
                            ->needs(device)
                            ->excludes("--json");
  CLI::Option* policy = command
                            .add_option("POLICY", arguments.policy,
                                        "With --report, write -- and then your checkpoint, its --observation and any "
                                        "flags that load it, as for `sinew infer`. The default is a tiny π0.5.")
                            ->needs(report)
                            ->type_name("");
  add_text(command, "--dataset", arguments.dataset, "DIR",
           "With --report, also train your checkpoint for a few steps on this dataset. The result is not kept.")
      ->needs(policy);
}

}  // namespace sinew::cli
