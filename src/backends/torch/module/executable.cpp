#include "backends/torch/module/executable.h"

#include <ATen/Parallel.h>
#include <torch/headeronly/version.h>

#include <cstring>

#include "backends/torch/module/images.h"
#include "backends/torch/module/network.h"

namespace sinew::aten {
namespace {

/// Each joined graph takes a few MB of the device's memory. A robot's calls need only a few.
constexpr std::size_t kMaxJoinedGraphs = 64;

}  // namespace

Executable::Executable(Program program, const Engine& engine)
    : program_(std::move(program)), device_(program_.device, program_.folder), operators_(device_.vendor) {
  const Device::Guard guard(device_);
  if (program_.threads != 0) at::set_num_threads(program_.threads);
  operators_.recall(device_.makers_name() + ", PyTorch " TORCH_VERSION, program_.timings);
  allocate();
  Constants constants(program_, device_, engine);
  for (const Bucket& bucket : program_.image_buckets) write_encoder(bucket, constants);
  for (const Bucket& bucket : program_.buckets) write_network(bucket, constants);
  write_resizers();
  place_uploads();
  // A CPU gains nothing from the start-up checks and capture. Its fused operators are checked on first use.
  if (device_.vendor.capture) start_up(engine);
}

void Executable::allocate() {
  const auto zeros = [&](const Dims& dims) { return at::empty(dims, device_.options(at::kFloat)).zero_(); };
  Index results = 0;
  for (const Bucket& bucket : program_.buckets) results = std::max(results, output_starts(bucket).back());
  results_ = zeros({results});
  host_results_ = device_.staging(results, at::kFloat);
  if (program_.image_buckets.empty()) return;
  const auto for_images = [&](Index images, const graph::Shape& shape) {
    Index rows = 0;
    for (const Bucket& bucket : program_.image_buckets) rows = std::max(rows, shape.rows.at(bucket.vision_counts));
    return zeros({images, rows, shape.cols});
  };
  patches_ = for_images(std::ranges::max(program_.image_buckets, {}, &Bucket::images).images(),
                        program_.vision.input_shape(0));
  for (std::size_t i = 0; i < program_.features.size(); ++i) {
    features_.push_back(for_images(program_.slots + 1, program_.vision.output_shape(i)));
  }
}

Dims Executable::output_starts(const Bucket& bucket) const {
  Dims starts = {0};
  for (const graph::ValueId id : program_.main.outputs) {
    const graph::Shape& shape = program_.main.values[id].shape;
    starts.push_back(starts.back() + bucket.batch * shape.rows.at(bucket.counts) * shape.cols);
  }
  return starts;
}

void Executable::write_network(const Bucket& bucket, Constants& constants) {
  networks_.emplace_back().is_rare = bucket.is_rare;
  Tape& tape = networks_.back().tape;
  const auto slot_at = [cameras = bucket.cameras](const Call& call, Index place) {
    return view_at(call, cameras, place).slot;
  };
  std::vector<FeatureTable> tables;
  for (const at::Tensor& table : features_) tables.push_back({tape.constant(table), table.size(1), slot_at});
  const Tape::Slots outputs = write_main(program_, bucket, tables, {tape, constants, operators_, device_});
  const Dims starts = output_starts(bucket);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Index cols = program_.main.values[program_.main.outputs[i]].shape.cols;
    const at::Tensor place = results_.slice(0, starts[i], starts[i + 1]).view({bucket.batch, -1, cols});
    tape.add({outputs[i]}, [place](const Tensors& in) { return place.copy_(in[0]); });
  }
}

void Executable::write_encoder(const Bucket& bucket, Constants& constants) {
  encoders_.emplace_back().is_rare = bucket.is_rare;
  Tape& tape = encoders_.back().tape;
  const Index rows = program_.vision.input_shape(0).rows.at(bucket.vision_counts);
  const Tape::Slot patches = tape.constant(patches_.narrow(0, 0, bucket.images()).narrow(1, 0, rows));
  const Tape::Slots outputs = write_vision(program_, bucket, patches, {tape, constants, operators_, device_});
  const Tape::Slot slots =
      tape.upload({bucket.images()}, at::kLong, [spare = program_.slots](const Call& call, Index place, void* out) {
        const std::vector<View>& views = call.samples[0].views;
        *static_cast<std::int64_t*>(out) = place < std::ssize(views) ? views[place].slot : spare;
      });
  for (std::size_t i = 0; i < features_.size(); ++i) {
    tape.add({slots, outputs[i]}, [table = features_[i]](const Tensors& in) {
      return table.narrow(1, 0, in[1].size(1)).index_copy_(0, in[0], in[1]);
    });
  }
}

void Executable::write_resizers() {
  if (!patches_.defined()) return;
  const graph::Length rows = program_.vision.input_shape(0).rows;
  Index usual_rows = std::ssize(program_.probe.patches) / patches_.size(2);
  for (const Bucket& bucket : program_.image_buckets) {
    if (!bucket.is_rare) usual_rows = std::max(usual_rows, rows.at(bucket.vision_counts));
  }
  for (const Bucket& bucket : program_.image_buckets) {
    for (Index canvas = kNoCanvas; canvas < std::ssize(program_.canvases); ++canvas) {
      if (canvas != kNoCanvas && !program_.canvases[canvas].is_offered(bucket)) continue;
      const auto [stage, is_new] = resizers_.try_emplace(key_of(bucket, canvas));
      if (!is_new) continue;
      Tape& tape = stage->second.tape;
      const at::Tensor patches =
          patches_.narrow(0, 0, bucket.images()).slice(1, 0, bucket.is_rare ? patches_.size(1) : usual_rows);
      if (canvas == kNoCanvas) {
        tape.add({upload_patches(tape, rows, bucket.cameras, patches.sizes())},
                 [patches](const Tensors& in) { return patches.copy_(in[0]); });
      } else {
        resize_images(tape, program_.canvases[canvas], program_.probe.plan.patching, bucket.cameras, patches);
      }
    }
  }
}

/// A call uploads one range of bytes, so each stage's inputs follow those of every stage that may run with it.
void Executable::place_uploads() {
  for (std::size_t i = 0; i < encoders_.size(); ++i) {
    Stage& encoder = encoders_[i];
    for (const Stage& network : networks_) {
      if (network.is_rare == encoder.is_rare) encoder.start = std::max(encoder.start, network.end());
    }
    for (auto& [key, resizer] : resizers_) {
      if (key == key_of(program_.image_buckets[i], key[1])) resizer.start = std::max(resizer.start, encoder.end());
    }
  }
  Index bytes = 0;
  for (const Stage& stage : networks_) bytes = std::max(bytes, stage.end());
  for (const auto& [key, stage] : resizers_) bytes = std::max(bytes, stage.end());
  host_uploads_ = device_.staging(bytes, at::kByte);
  uploads_ = at::empty({bytes}, device_.options(at::kByte));
  for (Stage& stage : networks_) stage.tape.finish(uploads_);
  for (Stage& stage : encoders_) stage.tape.finish(uploads_.slice(0, stage.start));
  for (auto& [key, stage] : resizers_) stage.tape.finish(uploads_.slice(0, stage.start));
}

void Executable::launch(const Steps& steps) {
  std::vector<const Stage*> stages;
  for (const auto& [stage, call] : steps) {
    stage->tape.fill(*call, static_cast<std::byte*>(host_uploads_.data_ptr()) + stage->start);
    stages.push_back(stage);
  }
  const Index bytes = stages.front()->end();
  uploads_.slice(0, 0, bytes).copy_(host_uploads_.slice(0, 0, bytes), /*non_blocking=*/true);
  if (const auto whole = joined_.find(stages); whole != joined_.end()) return whole->second.run();
  for (const Stage* stage : stages) stage->run();
  // The host would only wait now, so joining the stages for later calls delays this one little.
  join(stages);
}

void Executable::join(const std::vector<const Stage*>& stages) {
  if (!device_.vendor.join || stages.size() == 1 || joined_.size() == kMaxJoinedGraphs) return;
  std::vector<Replay> parts;
  for (const Stage* stage : stages) {
    if (!stage->replay.run) return;
    parts.push_back(stage->replay);
  }
  try {
    joined_.emplace(stages, device_.vendor.join(parts));
  } catch (const std::exception& error) {
    device_.vendor.join = nullptr;
    warnings_.push_back(fallback_warning("joining the graphs", error, "a call replays several"));
  }
}

std::string Executable::fallback_warning(const char* what, const std::exception& error, const char* instead) const {
  return c10::str(what, " failed on ", device_.name(), " (", first_line(error), "), so ", instead, ", which is slower");
}

void Executable::download(Index bucket) {
  // This copy is a call's only synchronisation with the device.
  const Index results = output_starts(program_.buckets[bucket]).back();
  host_results_.slice(0, 0, results).copy_(results_.slice(0, 0, results));
}

void Executable::report_warnings(const Engine& engine) {
  for (const std::string& warning : operators_.take_warnings()) engine.warn(warning);
  for (const std::string& warning : std::exchange(warnings_, {})) engine.warn(warning);
}

void Executable::run(const Call& call, const Engine& engine) {
  const Device::Guard guard(device_);
  if (!device_.is_accelerator() && program_.threads != 0) at::internal::lazy_init_num_threads();
  const Bucket& bucket = program_.buckets.at(call.bucket);
  // The first two stages see the changed images as the cameras of one sample.
  Call changed{.samples = {Sample()}};
  for (const Sample& sample : call.samples) {
    std::ranges::remove_copy_if(sample.views, std::back_inserter(changed.samples[0].views), &View::is_encoded);
  }
  Steps steps;
  if (!changed.samples[0].views.empty()) {
    steps = {{&resizers_.at(key_of(program_.image_buckets.at(call.image_bucket), call.canvas)), &changed},
             {&encoders_[call.image_bucket], &changed}};
  }
  steps.emplace_back(&networks_[call.bucket], &call);
  launch(steps);
  download(call.bucket);

  const Dims starts = output_starts(bucket);
  for (Index place = 0; place < std::ssize(call.samples); ++place) {
    const Sample& sample = call.samples[place];
    for (std::size_t i = 0; i < sample.outputs.size(); ++i) {
      const graph::Shape& shape = program_.main.values[program_.main.outputs[i]].shape;
      const float* own =
          host_results_.const_data_ptr<float>() + starts[i] + place * shape.rows.at(bucket.counts) * shape.cols;
      std::memcpy(sample.outputs[i], own, shape.rows.at(sample.feed.counts) * shape.cols * sizeof(float));
    }
  }
  report_warnings(engine);
}

Status Executable::status() const {
  return {.device = device_.makers_name(),
          .pytorch = TORCH_VERSION,
          .threads = at::get_num_threads(),
          .buckets = std::ssize(networks_),
          .is_captured = is_captured_,
          .resizes = resizes_,
          .rounds_float32 = rounds_float32_,
          .fused = operators_.in_use(),
          .dropped = {operators_.dropped().begin(), operators_.dropped().end()},
          .timings = operators_.timings()};
}

}  // namespace sinew::aten
