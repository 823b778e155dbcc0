#include "backends/torch/module/executable.h"

#include <ATen/Parallel.h>
#include <torch/headeronly/version.h>

#include <cstring>

#include "backends/torch/module/images.h"
#include "backends/torch/module/network.h"

namespace sinew::aten {

Executable::Executable(Program program, const Engine& engine)
    : program_(std::move(program)), device_(program_.device, program_.folder), operators_(device_.vendor) {
  const Device::Guard guard(device_);
  if (program_.threads != 0) at::set_num_threads(program_.threads);
  Index results = 0;
  Dims patches = {0, 0, 0};
  for (const Bucket& bucket : program_.buckets) {
    results = std::max(results, output_starts(bucket).back());
    if (bucket.cameras == 0) continue;
    const graph::Shape& shape = program_.vision.values[program_.vision.inputs[0]].shape;
    patches = {std::max(patches[0], bucket.images()), std::max(patches[1], shape.rows.at(bucket.vision_counts)),
               shape.cols};
  }
  results_ = at::empty({results}, device_.options(at::kFloat));
  host_results_ = device_.staging(results, at::kFloat);
  patches_ = at::empty(patches, device_.options(at::kFloat)).zero_();

  Constants constants(program_, device_, engine);
  for (const Bucket& bucket : program_.buckets) write_network(bucket, networks_.emplace_back().tape, constants);
  write_images();
  place_uploads();
  // A CPU gains nothing from the start-up checks and capture. Its fused operators are checked on first use.
  if (device_.is_accelerator()) start_up(engine);
}

Dims Executable::output_starts(const Bucket& bucket) const {
  Dims starts = {0};
  for (const graph::ValueId id : program_.main.outputs) {
    const graph::Shape& shape = program_.main.values[id].shape;
    starts.push_back(starts.back() + bucket.batch * shape.rows.at(bucket.counts) * shape.cols);
  }
  return starts;
}

void Executable::write_network(const Bucket& bucket, Tape& tape, Constants& constants) {
  Tape::Slot patches = Tape::kNoSlot;
  if (bucket.cameras != 0) {
    const Index rows = program_.vision.values[program_.vision.inputs[0]].shape.rows.at(bucket.vision_counts);
    patches = tape.constant(patches_.narrow(0, 0, bucket.images()).narrow(1, 0, rows));
  }
  const Tape::Slots outputs = write_program(program_, bucket, patches, {tape, constants, operators_, device_});
  const Dims starts = output_starts(bucket);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Index cols = program_.main.values[program_.main.outputs[i]].shape.cols;
    const at::Tensor place = results_.slice(0, starts[i], starts[i + 1]).view({bucket.batch, -1, cols});
    tape.add({outputs[i]}, [place](const Tensors& in) { return place.copy_(in[0]); });
  }
}

void Executable::write_images() {
  if (patches_.numel() == 0) return;
  const graph::Length rows = program_.vision.values[program_.vision.inputs[0]].shape.rows;
  Index usual_rows = std::ssize(program_.probe.patches) / patches_.size(2);
  for (const Bucket& bucket : program_.buckets) {
    if (!bucket.is_rare) usual_rows = std::max(usual_rows, rows.at(bucket.vision_counts));
  }
  for (std::size_t i = 0; i < program_.buckets.size(); ++i) {
    const Bucket& bucket = program_.buckets[i];
    for (Index canvas = kNoCanvas; bucket.cameras != 0 && canvas < std::ssize(program_.canvases); ++canvas) {
      if (canvas != kNoCanvas && !program_.canvases[canvas].is_offered(bucket)) continue;
      const auto [stage, is_new] = images_.try_emplace(key_of(bucket, canvas));
      stage->second.start = std::max(stage->second.start, networks_[i].end());
      if (!is_new) continue;
      const at::Tensor patches =
          patches_.narrow(0, 0, bucket.images()).slice(1, 0, bucket.is_rare ? patches_.size(1) : usual_rows);
      if (canvas == kNoCanvas) {
        Tape& tape = stage->second.tape;
        tape.add({upload_patches(tape, rows, bucket.cameras, patches.sizes())},
                 [patches](const Tensors& in) { return patches.copy_(in[0]); });
      } else {
        resize_images(stage->second.tape, program_.canvases[canvas], program_.probe.plan.patching, bucket.cameras,
                      patches);
      }
    }
  }
}

void Executable::place_uploads() {
  Index bytes = 0;
  for (const Stage& stage : networks_) bytes = std::max(bytes, stage.end());
  for (const auto& [key, stage] : images_) bytes = std::max(bytes, stage.end());
  host_uploads_ = device_.staging(bytes, at::kByte);
  uploads_ = at::empty({bytes}, device_.options(at::kByte));
  for (Stage& stage : networks_) stage.tape.finish(uploads_);
  for (auto& [key, stage] : images_) stage.tape.finish(uploads_.slice(0, stage.start));
}

void Executable::launch(const Call& call, const Stage* images) {
  const Stage& network = networks_.at(call.bucket);
  auto* staging = static_cast<std::byte*>(host_uploads_.data_ptr());
  network.tape.fill(call, staging);
  if (images != nullptr) images->tape.fill(call, staging + images->start);
  const Index bytes = (images != nullptr ? *images : network).end();
  uploads_.slice(0, 0, bytes).copy_(host_uploads_.slice(0, 0, bytes), /*non_blocking=*/true);
  if (images != nullptr) images->run();
  network.run();
  // This copy is the call's only synchronisation with the device.
  const Index results = output_starts(program_.buckets[call.bucket]).back();
  host_results_.slice(0, 0, results).copy_(results_.slice(0, 0, results));
}

void Executable::run(const Call& call, const Engine& engine) {
  const Device::Guard guard(device_);
  if (!device_.is_accelerator() && program_.threads != 0) at::internal::lazy_init_num_threads();
  const Bucket& bucket = program_.buckets.at(call.bucket);
  launch(call, bucket.cameras == 0 ? nullptr : &images_.at(key_of(bucket, call.canvas)));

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
  for (const std::string& warning : operators_.take_warnings()) engine.warn(warning);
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
          .dropped = {operators_.dropped().begin(), operators_.dropped().end()}};
}

}  // namespace sinew::aten
