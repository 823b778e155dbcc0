#include "policy/engine.h"

#include "base/text.h"

namespace sinew {
namespace {

/// No lower precision goes unmentioned.
const Recipe& announced_recipe(const Options& options, const Checkpoint& checkpoint, const cpu::Kernels& kernels) {
  const Recipe& recipe = checkpoint.recipe;
  const Reporter reporter = reporter_of(options);
  if (recipe.precision == graph::Precision::int8) {
    reporter.warn(
        "int8 is experimental: it has not yet run on a trained policy of full size; check yours with `sinew verify`");
  }
  const auto warn_of = [&](const std::string& difference) {
    reporter.warn(fmt::format("{}: was verified {}; verify it again", options.recipe, difference));
  };
  if (!recipe.simd.empty() && recipe.simd != kernels.name)
    warn_of(fmt::format("on {}, not {}", recipe.simd, kernels.name));
  if (!recipe.weights.empty() && recipe.weights != sample_fingerprint(checkpoint.model)) warn_of("with other weights");
  warn_if_no_faster(kernels, recipe.precision, reporter);
  return recipe;
}

}  // namespace

cpu::Backend backend_of(const Options& options) {
  return {options.threads, options.simd, {options.cache, reporter_of(options)}};
}

void warn_if_no_faster(const cpu::Kernels& kernels, graph::Precision precision, const Reporter& reporter) {
  if (precision == graph::Precision::f32 || kernels.product(precision).beats_f32) return;
  reporter.warn(fmt::format("{} has no instructions for {}, so it gains only memory{}", kernels.name,
                            name_of(precision),
                            precision == graph::Precision::bf16 ? ", and that only for weights stored in f32" : ""));
}

Engine::Engine(const std::string& name, const Options& options)
    : reporter_(reporter_of(options)),
      backend_(backend_of(options)),
      checkpoint_(read_checkpoint(name, options, Purpose::run)),
      network_(checkpoint_.model, announced_recipe(options, checkpoint_, backend_.kernels()), Network::Use::run,
               options.disabled_passes, backend_, reporter_) {}

Inputs Engine::prepare(const Observation& observation) {
  Inputs inputs = prepare_inputs(checkpoint_, observation);
  for (const std::string& warning : inputs.warnings) {
    if (!is_one_of(warning, last_warnings_)) reporter_.warn(warning);
  }
  last_warnings_ = inputs.warnings;
  return inputs;
}

void Engine::check_actions(const Frame& frame) const {
  for (std::size_t row = 0; row < frame.actions.size(); ++row) {
    const std::vector<double>& action = frame.actions[row];
    const auto found = std::ranges::find_if_not(action, is_finite_float);
    if (found == action.end()) continue;
    fail_in(checkpoint_.folder,
            "the actions are not finite, first at [{}, {}]; the weights hold NaN or infinity, or the input is extreme",
            row, found - action.begin());
  }
}

Actions Engine::run(Inputs inputs, std::span<const float> noise, Memory* memory) {
  checkpoint_.check_noise(noise);
  scratch_.forget();
  const std::span<const float> padded = network_.run(inputs, noise, memory != nullptr ? *memory : scratch_);

  const Processing& processing = checkpoint_.processing;
  Frame& frame = inputs.frame;
  for (Index row = 0, width = checkpoint_.model.noise_dims()[1]; row < processing.horizon; ++row) {
    frame.actions.emplace_back(padded.begin() + row * width, padded.begin() + row * width + processing.action_dim);
  }
  check_actions(frame);  // Before too, since clipping would hide an infinity.
  for (const Transform& transform : processing.after) transform.apply(frame);
  check_actions(frame);

  Actions actions{static_cast<int>(processing.horizon), static_cast<int>(processing.action_dim)};
  for (const std::vector<double>& action : frame.actions) {
    actions.values.insert(actions.values.end(), action.begin(), action.end());
  }
  return actions;
}

}  // namespace sinew
