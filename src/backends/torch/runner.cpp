#include "backends/torch/runner.h"

#include <cmath>
#include <limits>

#include "backends/torch/canvases.h"
#include "backends/torch/model_program.h"
#include "backends/torch/timings_file.h"
#include "base/text.h"
#include "formats/image/render.h"
#include "runtime/bucketing.h"
#include "trace/session.h"

namespace sinew::aten {
namespace {

Probe probe_for(const ImagePlanner& plan_image, Index side) {
  Image image{static_cast<int>(side), static_cast<int>(side * 3 / 4)};
  image.rgb.resize(Index{3} * image.width * image.height);
  // Neighbouring pixels differ widely, so that a wrong filter tap shows.
  for (std::size_t i = 0; i < image.rgb.size(); ++i) image.rgb[i] = static_cast<std::uint8_t>(i * i % 257);
  const ImagePlan plan = plan_image({image.width, image.height});
  return {image.width, image.height, image.rgb, plan, render_patches(image, plan)};
}

/// A model that does not resize gets only the canvases for images like those it was trained on, up to a shape of 2:1.
Index longest_usual_side(const RunnerSpec& spec) {
  const graph::Graph& vision = spec.model.vision;
  if (!vision.has_generous_limits) return std::numeric_limits<Index>::max();
  const Index pixels = vision.shape(vision.inputs[0]).rows.at({std::ranges::max(spec.usual_image_counts)});
  return std::lround(std::sqrt(2 * pixels));
}

/// There are slots for at least this many sessions, and for twice the largest batch.
constexpr Index kLeastSessions = 8;

}  // namespace

TorchRunner::TorchRunner(const RunnerSpec& spec, const std::string& device, int threads, graph::Backend& host)
    : vision_(spec.optimize(spec.model.vision, host)),
      main_(spec.optimize(spec.model.graph, host)),
      feature_inputs_(spec.model.feature_inputs),
      action_values_(count_of(spec.model.output_dims())),
      buckets_(buckets_for(spec)),
      image_buckets_(image_buckets_for(buckets_)),
      canvases_(canvases_for(spec.plan_image, longest_usual_side(spec))),
      slots_(spec.model.cameras * std::max(kLeastSessions, 2 * spec.max_batch)),
      is_dumping_(spec.dumper != nullptr),
      known_timings_(read_timings(spec.reporter)),
      warn_(spec.reporter),
      executable_(program_for(spec, device, threads), main_, vision_, spec.reporter) {
  const Status started = executable_.status();
  const auto is_known = [&](const KernelTiming& timing) { return std::ranges::count(known_timings_, timing) != 0; };
  if (!std::ranges::all_of(started.timings, is_known)) add_timings(started.timings, spec.reporter);
  if (!started.resizes) canvases_.clear();
  if (started.rounds_float32 && spec.recipe.precision == graph::Precision::f32) {
    warn_(device + " multiplies float32 matrices in float16, so f32 is hardly more accurate than f16 there");
  }
}

Program TorchRunner::program_for(const RunnerSpec& spec, const std::string& device, int threads) const {
  Program program = model_program(device, vision_, main_, feature_inputs_, spec.dumper);
  program.threads = threads;
  program.buckets = buckets_;
  program.probe = probe_for(spec.plan_image, canvases_[0].side);
  program.canvases = canvases_;
  program.image_buckets = image_buckets_;
  program.slots = slots_.count();
  program.timings = known_timings_;
  return program;
}

Sample TorchRunner::sample_of(const Runner::Call& call) const {
  std::vector<Buffer>& results = call.cache->denoising.outputs;
  if (results.empty()) results.emplace_back(action_values_ * Index{sizeof(float)});
  Sample sample{.feed = {call.inputs->feed.counts}, .outputs = {results[0].data()}};
  for (const graph::ValueId id : main_.inputs) {
    const std::string& name = main_.values[id].name;
    sample.feed.inputs.push_back(is_one_of(name, feature_inputs_) ? nullptr : call.input(name));
  }
  for (const CameraView& view : call.inputs->views) {
    sample.views.push_back(
        {pointers_to(view.feed, vision_), view.image->rgb.data(), view.image->width, view.image->height, view.plan});
  }
  return sample;
}

std::optional<Runner::StageSeconds> TorchRunner::run(std::span<const Runner::Call> batch) {
  const trace::Phase phase("model");
  aten::Call whole;
  for (const Runner::Call& call : batch) {
    whole.samples.push_back(sample_of(call));
    if (is_dumping_) call.cache->invalidate();  // A dump holds the values of every image.
  }
  const std::vector<FeatureSlots::Changed> changed = slots_.assign(batch, whole.samples);
  whole.bucket = choose_bucket(buckets_, batch);
  if (!changed.empty()) {
    whole.image_bucket = choose_image_bucket(image_buckets_, buckets_[whole.bucket], std::ssize(changed));
    whole.canvas = choose_canvas(canvases_, image_buckets_[whole.image_bucket], whole.samples);
  }

  std::vector<std::vector<float>> patches;
  for (std::size_t i = 0; whole.canvas == kNoCanvas && i < changed.size(); ++i) {
    if (!canvases_.empty()) {
      warn_("these images are too large for the device's buffers, so the host resizes them, which is slower");
    }
    changed[i].sent->pixels = patches.emplace_back(changed[i].view->patches()).data();
  }
  executable_.run(std::move(whole));
  slots_.confirm(changed);
  return std::nullopt;
}

std::span<const float> TorchRunner::actions(const SessionCache& cache) const {
  return {reinterpret_cast<const float*>(cache.denoising.outputs[0].data()), static_cast<std::size_t>(action_values_)};
}

DeviceStatus TorchRunner::status() const {
  const Status own = executable_.status();
  return {.name = own.device,
          .threads = own.threads,
          .pytorch_version = own.pytorch,
          .buckets = own.buckets,
          .is_captured = own.is_captured,
          .rounds_float32 = own.rounds_float32,
          .fused_operators = own.fused,
          .dropped_operators = own.dropped,
          .kernel_timings = own.timings};
}

}  // namespace sinew::aten
