#include "policy/checkpoint.h"

#include "backends/cpu/kernels/kernels.h"
#include "graph/passes/passes.h"
#include "policy/find_tokenizer.h"
#include "policy/lerobot/lerobot.h"

namespace sinew {
namespace {

void check_options(const Options& options) {
  if (options.backend != "cpu") fail("the back end {:?} is not available; this build has only cpu", options.backend);
  if (options.device != "cpu") fail("the device {:?} is not available; this build has only cpu", options.device);
  if (options.precision != "f32") {
    fail("the precision {:?} is not available; this build has only f32", options.precision);
  }
  if (options.steps < 0 || options.steps > kMaxSteps) {
    fail("steps must be from 1 to {}, but is {}", kMaxSteps, options.steps);
  }
  cpu::select_kernels(options.simd);
  graph::check_pass_names(options.disabled_passes);
}

void check_vocabulary(const Checkpoint& checkpoint, const Reporter& reporter) {
  // Embedding tables are often padded a little, for alignment and for added tokens.
  constexpr Index kMostPadding = 128;
  const Index pieces = checkpoint.tokenizer->vocabulary();
  const Index rows = checkpoint.model.vocabulary;
  if (pieces <= rows && rows - pieces <= kMostPadding) return;
  const std::string mismatch = fmt::format("{}: has {} tokens, but the checkpoint's embedding table has {}",
                                           checkpoint.tokenizer_file.string(), pieces, rows);
  if (pieces > rows) fail("{}; it is not this model's tokenizer", mismatch);
  reporter.warn(mismatch + "; is it this model's tokenizer?");
}

}  // namespace

PolicyInfo Checkpoint::info() const {
  PolicyInfo info{.model = config.version == models::pi::Version::pi0 ? "pi0" : "pi05",
                  .state_dim = static_cast<int>(processing.state_dim),
                  .action_dim = static_cast<int>(processing.action_dim),
                  .horizon = static_cast<int>(config.horizon),
                  .action_steps = static_cast<int>(processing.action_steps),
                  .noise_dim = static_cast<int>(config.padded_action_dim),
                  .steps = static_cast<int>(config.steps)};
  for (const Camera& camera : processing.cameras) {
    if (!camera.is_placeholder && !camera.keys.empty()) info.cameras.push_back(camera.keys[0]);
  }
  return info;
}

Checkpoint read_checkpoint(const std::string& name, const Options& options, Purpose purpose) {
  check_options(options);
  const Reporter reporter = reporter_of(options);
  CheckpointFiles files(name, reporter);
  Checkpoint checkpoint{.folder = files.folder()};
  if (files.was_picked()) {
    checkpoint.assumptions.push_back("the run's last checkpoint is meant: " + files.folder().string());
  }

  const Json config = Json::read(files.folder() / "config.json");
  lerobot::read_config(config, checkpoint, reporter);
  lerobot::read_pipelines(files, config, checkpoint, reporter);
  if (options.steps != 0) checkpoint.config.steps = options.steps;

  // Before the weights, so that nobody downloads gigabytes to learn that the tokenizer is gated.
  try {
    checkpoint.tokenizer_file =
        find_tokenizer(options.tokenizer, files, checkpoint.processing.tokenizer_name, reporter);
  } catch (const Error& error) {
    if (purpose == Purpose::run || !options.tokenizer.empty()) throw;
    reporter.warn(error.what());
  }
  if (!checkpoint.tokenizer_file.empty()) checkpoint.tokenizer = Tokenizer::read(checkpoint.tokenizer_file);

  models::Weights weights = lerobot::read_weights(files, checkpoint.config.version);
  checkpoint.model = models::pi::build(checkpoint.config, weights);
  for (const auto& [path, entry] : weights.entries()) {
    checkpoint.stored_values[entry.tensor.dtype()] += entry.tensor.count();
  }
  if (checkpoint.config.round_rope_frequencies && !checkpoint.stored_values.contains(DType::bf16)) {
    reporter.warn(fmt::format(
        "{}: \"dtype\" is bfloat16, but no weight is; LeRobot would round them, and Sinew uses them as stored",
        config.file().string()));
  }
  if (checkpoint.tokenizer) check_vocabulary(checkpoint, reporter);
  return checkpoint;
}

}  // namespace sinew
