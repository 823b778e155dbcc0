#include <ranges>

#include "backends/registry.h"
#include "base/file.h"
#include "cli/commands/verify/verify.h"
#include "cli/support/report.h"
#include "policy/verifier.h"

namespace sinew::cli {
namespace {

constexpr Index kLayersShown = 8;

/// Returns a name that no file has, so that an earlier recipe is not lost.
std::string free_recipe_name(std::string_view precision) {
  std::string name = fmt::format("{}-recipe.json", precision);
  for (int number = 2; std::filesystem::exists(name); ++number) {
    name = fmt::format("{}-recipe-{}.json", precision, number);
  }
  return name;
}

struct Verdict {
  const Trials& trials;
  const Verifier& verifier;
  double error_before;  ///< This is the error before the search kept more layers in f32.
  Verifier::Outcome outcome;
  double tolerance;
  std::string_view simd;
  std::string recipe_file;
  Index steps;            ///< A model that takes no noise has no steps.
  Index reference_steps;  ///< This is the checkpoint's own number of steps.
  double setting_error;   ///< The steps and the cameras alone cause this error.

  bool passed() const { return outcome.worst() <= tolerance; }
  bool ignores_cameras() const { return !trials.options.ignored_cameras.empty(); }
  std::string remedy() const {
    if (setting_error > tolerance && steps != reference_steps) {
      return fmt::format("try a number of steps nearer to {}", reference_steps);
    }
    if (setting_error > tolerance) return "try it with every camera";
    return fmt::format("with --tolerance {}, the worst layers are kept in f32 until it passes", tolerance);
  }
  double spread() const {
    return verifier.spreads()[std::ranges::max_element(outcome.errors) - outcome.errors.begin()];
  }
};

Report as_json(const Verdict& v) {
  Report report = {{"passed", v.passed()},
                   {"precision", name_of(v.outcome.recipe.precision)},
                   {"simd", v.simd},
                   {"steps", v.steps},
                   {"reference_steps", v.reference_steps},
                   {"tolerance", v.tolerance},
                   {"rms_error", v.outcome.worst()},
                   {"rms_error_before", v.error_before},
                   {"setting_error", v.setting_error},
                   {"max_error", v.outcome.largest_difference},
                   {"noise_spread", v.spread()},
                   {"lowered_share", v.outcome.lowered_share},
                   {"float_layers", v.outcome.recipe.float_layers},
                   {"float_attention", v.outcome.recipe.float_attention},
                   {"recipe", v.recipe_file.empty() ? Report() : Report(v.recipe_file)},
                   {"worst_layers", Report::array()}};
  for (std::size_t i = 0; i < v.outcome.errors.size(); ++i) {
    report["observations"].push_back(
        {{"file", v.trials.names[i]}, {"rms_error", v.outcome.errors[i]}, {"noise_spread", v.verifier.spreads()[i]}});
  }
  for (const auto& part : v.verifier.parts()) report["parts"][part.name] = part.error;
  for (const auto& layer : v.verifier.layers()) {
    report["worst_layers"].push_back({{"name", layer.name}, {"error", layer.error}, {"effect", layer.effect}});
  }
  return report;
}

void print_verdict(const Verdict& v) {
  const std::string_view precision = name_of(v.outcome.recipe.precision);
  const graph::Layers& kept = v.outcome.recipe.float_layers;
  fmt::print("The root mean square error of the normalised actions in {} on {}, compared with f32.\n", precision,
             v.simd);
  if (v.steps != v.reference_steps) {
    fmt::print("The error includes the effect of --steps {}, because the f32 reference runs the checkpoint's own {}.\n",
               v.steps, v.reference_steps);
  }
  if (v.ignores_cameras()) {
    fmt::print("The error includes the effect of --ignore-camera, because the f32 reference sees every camera.\n");
  }
  const bool takes_noise = v.steps > 0;
  if (takes_noise) fmt::print("For scale, \"Noise alone\" is how much the f32 actions vary with the initial noise.\n");
  const auto print_row = [&](const std::string& error, const std::string& spread, const std::string& observation) {
    fmt::print("{:>9}{}  {}\n", error, takes_noise ? fmt::format("{:>14}", spread) : "", observation);
  };
  fmt::print("\n");
  print_row("Error", "Noise alone", "Observation");
  for (std::size_t i = 0; i < v.outcome.errors.size(); ++i) {
    print_row(fmt::format("{:.5f}", v.outcome.errors[i]), fmt::format("{:.4f}", v.verifier.spreads()[i]),
              v.trials.names[i]);
  }
  if (v.error_before != v.outcome.worst()) {
    fmt::print("\nBefore the worst layers were kept in f32, the error was {:.5f}, from these sources:\n",
               v.error_before);
  }
  if (v.steps != v.reference_steps || v.ignores_cameras()) {
    fmt::print("\n{:9.5f}  is the error of the steps and the cameras alone, in f32\n", v.setting_error);
  }
  const bool is_lowered = !v.verifier.parts().empty();
  if (is_lowered) fmt::print("\n{:>9}  With only this part in {}\n", "Error", precision);
  for (const auto& part : v.verifier.parts()) fmt::print("{:9.5f}  {}\n", part.error, part.name);
  if (is_lowered) fmt::print("\n{:>9}  {:>12}  The worst layers\n", "Effect", "Own error");
  for (const auto& layer : v.verifier.layers() | std::views::take(kLayersShown)) {
    fmt::print("{:9.5f}  {:11.2f}%  {}{}\n", layer.effect, 100 * layer.error, layer.name,
               kept.contains(layer.name) ? " (now in f32)" : "");
  }
  fmt::print("\n");
  if (!v.trials.sampling_note.empty()) print_field("Frames", "{}", v.trials.sampling_note);
  print_field("Max error", "{:.4f} in a single value", v.outcome.largest_difference);
  print_field("Arithmetic", "{:.0f}% in {}; layers kept in f32: {}", 100 * v.outcome.lowered_share, precision,
              kept.size());
  if (!v.recipe_file.empty()) {
    print_field("Recipe", "saved; use it with --precision {} --recipe {}", precision, v.recipe_file);
  }
  if (v.passed()) return print_field("PASS", "{:.3g} is within {}", v.outcome.worst(), v.tolerance);
  print_field("FAIL", "{:.3g} is above {}; {}", v.outcome.worst(), v.tolerance, v.remedy());
}

}  // namespace

bool verify_precision(const VerifyArguments& arguments) {
  const graph::Precision precision = target_of(arguments.options).precision;
  if (precision == graph::Precision::f32) {
    if (arguments.options.steps == 0 && arguments.options.ignored_cameras.empty()) {
      fail("give a lower precision, such as --precision bf16, because f32 is what it is compared with");
    }
    if (!arguments.output.empty()) fail("--output saves a recipe, but f32 needs none");
  }
  std::string recipe_file = arguments.output;
  if (arguments.tolerance && recipe_file.empty() && precision != graph::Precision::f32) {
    check_writable(recipe_file = free_recipe_name(name_of(precision)));
  }

  for (const std::string& file : arguments.observations) {
    std::error_code error;
    if (std::filesystem::equivalent(file, recipe_file, error)) {
      fail_in(file, "is an observation, so it cannot be --output too");
    }
  }
  const Trials trials(arguments);
  const Options& options = trials.options;
  const Reporter reporter = reporter_of(options);
  const std::unique_ptr<Device> device = open_device(options);
  const std::string arithmetic = device->arithmetic();
  const Checkpoint checkpoint = read_checkpoint(arguments.checkpoint, options, Purpose::run);
  warn_if_no_faster(*device, precision, reporter);

  std::vector<Verifier::Case> cases;
  for (Inputs& inputs : trials.inputs_for(checkpoint)) {
    cases.push_back({std::move(inputs), trials.noises, trials.judged_noises});
  }

  const Recipe& given = checkpoint.recipe;
  const double tolerance = arguments.tolerance.value_or(given.tolerance.value_or(default_tolerance(precision)));
  Verifier verifier(checkpoint, std::move(cases),
                    {precision, given.float_layers, given.float_attention, tolerance, arithmetic,
                     sample_fingerprint(checkpoint.model)},
                    options, *device);
  const Index steps = checkpoint.model.steps;
  const Index own_steps = trials.reference.model.steps;
  const double setting_error = steps != own_steps || !options.ignored_cameras.empty()
                                   ? verifier.compare_with(trials.reference, trials.inputs_for(trials.reference))
                                   : 0;
  // If the setting fails even in f32, no recipe can pass, so none is searched for or saved.
  const bool can_pass = setting_error <= tolerance;
  if (!can_pass) recipe_file.clear();
  const Verifier::Outcome first = verifier.try_keeping(0);
  const Verdict verdict{trials,        verifier,
                        first.worst(), arguments.tolerance && can_pass ? verifier.search(first, tolerance) : first,
                        tolerance,     arithmetic,
                        recipe_file,   steps,
                        own_steps,     setting_error};
  if (verdict.outcome.lowered_share == 0) reporter.warn("every layer is in f32, so this recipe gains nothing");
  if (!recipe_file.empty()) write_recipe(recipe_file, verdict.outcome.recipe);
  arguments.json ? print_json(as_json(verdict)) : print_verdict(verdict);
  return verdict.passed();
}

}  // namespace sinew::cli
