#include "policy/engine.h"

#include "backends/registry.h"
#include "base/text.h"
#include "graph/precision.h"
#include "policy/options.h"

namespace sinew {
namespace {

/// Warns of whatever makes a lower precision less trustworthy or less useful than the user may think.
void announce_recipe(const Options& options, const Checkpoint& checkpoint, Device& device) {
  const Recipe& recipe = checkpoint.recipe;
  const Reporter reporter = reporter_of(options);
  warn_if_experimental(checkpoint.model, recipe.precision, reporter);
  const auto warn_of = [&](const std::string& difference) {
    reporter.warn(fmt::format("{}: was verified {}; verify it again", options.recipe, difference));
  };
  if (!recipe.simd.empty() && recipe.simd != device.arithmetic()) {
    warn_of(fmt::format("on {}, not {}", recipe.simd, device.arithmetic()));
  }
  if (!recipe.weights.empty() && recipe.weights != sample_fingerprint(checkpoint.model)) warn_of("with other weights");
  warn_if_no_faster(device, recipe.precision, reporter);
}

}  // namespace

std::unique_ptr<Device> start_device(const Options& options) {
  check_options(options);
  std::unique_ptr<Device> device = open_device(options);
  device->compiler();
  return device;
}

RunnerSpec runner_spec_for(const PolicyDefinition& policy, const Recipe& recipe, const Options& options) {
  const InputBuilder& builder = *policy.input_builder;
  return {.model = policy.model,
          .recipe = recipe,
          .plan_image = [&builder](Size size) { return builder.plan(size, {}); },
          .usual_image_counts = builder.usual_image_counts(policy.processing),
          .disabled_passes = options.disabled_passes,
          .reporter = reporter_of(options)};
}

void warn_if_experimental(const Model& model, graph::Precision precision, const Reporter& reporter) {
  // Only a SmolVLA has been evaluated in int8 at full size with trained weights.
  if (precision != graph::Precision::int8 || model.name == "smolvla") return;
  reporter.warn(
      "int8 is experimental for this model, because it has not yet been tested on a full-size trained checkpoint. "
      "Check yours with `sinew verify`");
}

void warn_if_no_faster(Device& device, graph::Precision precision, const Reporter& reporter) {
  const Roofline* roofline = device.roofline();
  if (roofline == nullptr || precision == graph::Precision::f32 || roofline->is_accelerated(precision)) return;
  reporter.warn(fmt::format("{} has no instructions for {}, so it saves memory but no time{}", device.arithmetic(),
                            name_of(precision),
                            precision == graph::Precision::bf16 ? ", and only for weights stored in f32" : ""));
}

Engine::Engine(const std::string& name, const Options& options, Index max_batch,
               const std::optional<trace::DumpSettings>& dumping)
    : reporter_(reporter_of(options)),
      dumper_(dumping ? std::make_unique<Dumper>(*dumping, name_of(target_of(options).precision)) : nullptr),
      device_(start_device(options)),
      checkpoint_(read_checkpoint(name, options, Purpose::run)) {
  announce_recipe(options, checkpoint_, *device_);
  RunnerSpec spec = runner_spec_for(checkpoint_, checkpoint_.recipe, options);
  spec.max_batch = max_batch;
  spec.dumper = dumper_.get();
  // Keep constant modules in the graph while dumping, so that a fault shows in the module that has it.
  if (dumper_) spec.disabled_passes.emplace_back("constant-folding");
  runner_ = device_->load(spec);
}

Inputs Engine::prepare(const Observation& observation, const Continuation& continuation, Guard* guard) {
  Inputs inputs = prepare_inputs(checkpoint_, observation, continuation);
  for (const std::string& warning : inputs.warnings) {
    if (!is_one_of(warning, last_warnings_)) reporter_.warn(warning);
  }
  last_warnings_ = inputs.warnings;
  (guard != nullptr ? *guard : guard_).check(inputs);
  return inputs;
}

Actions Engine::run(const Inputs& inputs, std::span<const float> noise, SessionCache* cache, Guard* guard) {
  checkpoint_.check_noise(noise);
  scratch_.invalidate();
  if (guard == nullptr) guard = &guard_;
  const Runner::Call call{&inputs, noise, cache != nullptr ? cache : &scratch_};
  if (dumper_) return run_dumped(call, inputs, *guard);
  last_stage_seconds_ = runner_->run({&call, 1});
  return guard->actions_from(runner_->actions(*call.cache), inputs);
}

Actions Engine::infer(const Observation& observation, const Sampling& sampling, std::uint64_t& next_seed,
                      SessionCache* cache, RobotHistory& robot) {
  const Inputs inputs = prepare(observation, sampling.rtc, &robot.guard);
  Actions chunk = run(inputs, checkpoint_.noise_for(sampling, next_seed), cache, &robot.guard);
  return robot.finish(checkpoint_.processing, std::move(chunk), inputs, sampling.elapsed_steps);
}

Actions Engine::run_dumped(const Runner::Call& call, const Inputs& inputs, Guard& guard) {
  std::vector<graph::Counts> images;
  for (const CameraView& view : call.inputs->views) images.push_back(view.feed.counts);
  dumper_->begin_step(calls_++);
  dumper_->begin_pass({call.inputs->feed.counts}, images);
  last_stage_seconds_ = runner_->run({&call, 1});
  Actions actions;
  try {
    actions = guard.actions_from(runner_->actions(*call.cache), inputs);
  } catch (const Error&) {
    dumper_->end_step();  // A dump matters most when the actions are not finite.
    throw;
  }
  dumper_->add("actions", {{actions.horizon, actions.dim}, actions.values});
  dumper_->end_step();
  return actions;
}

}  // namespace sinew
