// Checks a device before its first call: fused operators against plain ones, its resizing against the host's, and graph
// replays against eager runs. Whatever disagrees is disabled.
#include <ATen/CPUGeneratorImpl.h>

#include "backends/torch/module/executable.h"
#include "backends/torch/module/trial.h"

namespace sinew::aten {
namespace {

/// The allowed relative L2 error of a replay. It runs the same kernels as the eager run, so it should not differ at
/// all.
constexpr double kReplayLimit = 1e-2;
/// The allowed error of a normalised pixel. One level of an 8-bit pixel is about 80 times as large.
constexpr double kPatchLimit = 1e-4;

}  // namespace

void Executable::start_up(const Engine& engine) {
  rounds_float32_ = device_.rounds_float32();
  const Tensors eager_results = try_networks_eagerly(engine);
  const auto warn = [&](const std::string& what, const std::exception& error, const char* instead) {
    engine.warn(
        c10::str(what, " failed on ", device_.name(), " (", first_line(error), "), so ", instead, ", which is slower"));
  };
  try {
    TORCH_CHECK(resizes_rightly(), "its pixels differ from the host's");
  } catch (const std::exception& error) {
    resizes_ = false;
    std::erase_if(images_, [](const auto& entry) { return entry.first[2] != kNoCanvas; });
    warn("resizing", error, "the host resizes the images");
  }
  if (program_.watcher.self != nullptr) return;
  try {
    capture_networks(eager_results, engine);
    is_captured_ = true;
  } catch (const std::exception& error) {
    for (Stage& stage : networks_) stage.replay = nullptr;
    return warn("capture", error, "each call runs eagerly");
  }
  try {
    capture_resizing(engine);
  } catch (const std::exception& error) {
    for (auto& [key, stage] : images_) stage.replay = nullptr;
    warn("capturing the resizing", error, "the resizing runs eagerly");
  }
}

at::Tensor Executable::try_network(Index bucket) {
  // Use a private generator, to leave the user's random state untouched.
  patches_.copy_(at::empty(patches_.sizes(), at::kFloat).uniform_(-1, 1, at::detail::createCPUGenerator(1)));
  results_.zero_();
  host_results_.zero_();
  launch(Trial(program_, bucket).call(), nullptr);
  return host_results_.clone();
}

Tensors Executable::try_networks_eagerly(const Engine& engine) {
  Tensors results(networks_.size());
  // When an operator is disabled, its replacement must be checked on every bucket too.
  for (bool has_dropped = true; std::exchange(has_dropped, false);) {
    for (Index bucket = 0; bucket < std::ssize(networks_); ++bucket) {
      if (!program_.buckets[bucket].is_rare) results[bucket] = try_network(bucket);
      for (const std::string& warning : operators_.take_warnings()) {
        engine.warn(warning);
        has_dropped = true;
      }
      engine.progress("Checking the fused operators",
                      static_cast<double>(bucket + 1) / static_cast<double>(networks_.size()));
    }
  }
  return results;
}

bool Executable::resizes_rightly() {
  const Probe& probe = program_.probe;
  const Call call{.samples = {{.views = {{{}, probe.pixels.data(), probe.width, probe.height, probe.plan}}}}};
  const at::Tensor expected = at::tensor(probe.patches);
  return std::ranges::all_of(images_, [&](const auto& entry) {
    const auto& [batch, cameras, canvas, is_rare] = entry.first;
    const Stage& stage = entry.second;
    if (canvas == kNoCanvas) return true;
    stage.tape.fill(call, static_cast<std::byte*>(host_uploads_.data_ptr()) + stage.start);
    uploads_.slice(0, stage.start, stage.end()).copy_(host_uploads_.slice(0, stage.start, stage.end()));
    patches_.zero_();
    stage.run();
    const at::Tensor made = patches_.narrow(0, 0, batch * cameras).cpu().flatten(1).narrow(1, 0, expected.numel());
    return at::allclose(made, expected, 0, kPatchLimit);
  });
}

void Executable::capture(std::vector<Stage*> stages, const Engine& engine) {
  // Capture the largest stages first, so that the others fit into their memory.
  std::ranges::reverse(stages);
  // Zero the inputs, so that a graph which bakes one in fails its check.
  uploads_.zero_();
  for (std::size_t i = 0; i < stages.size(); ++i) {
    stages[i]->replay = device_.vendor.capture([&] { stages[i]->tape.run(); });
    engine.progress("Capturing", static_cast<double>(i + 1) / static_cast<double>(stages.size()));
  }
}

void Executable::capture_networks(const Tensors& eager_results, const Engine& engine) {
  std::vector<Stage*> stages;
  for (std::size_t i = 0; i < networks_.size(); ++i) {
    if (!program_.buckets[i].is_rare) stages.push_back(&networks_[i]);
  }
  capture(stages, engine);
  for (Index bucket = 0; bucket < std::ssize(networks_); ++bucket) {
    if (program_.buckets[bucket].is_rare) continue;
    TORCH_CHECK(!relative_difference(try_network(bucket), eager_results[bucket], kReplayLimit),
                "a replay differs from the eager run");
  }
}

void Executable::capture_resizing(const Engine& engine) {
  // Patches from the host are only copied, which needs no capture.
  std::vector<Stage*> stages;
  for (auto& [key, stage] : images_) {
    if (key[2] != kNoCanvas) stages.push_back(&stage);
  }
  capture(stages, engine);
  TORCH_CHECK(resizes_rightly(), "a replay's pixels differ from the host's");
}

}  // namespace sinew::aten
