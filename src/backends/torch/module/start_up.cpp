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

Call call_with(const Probe& probe) {
  return {.samples = {{.views = {{{}, probe.pixels.data(), probe.width, probe.height, probe.plan}}}}};
}

}  // namespace

void Executable::start_up(const Engine& engine) {
  rounds_float32_ = device_.rounds_float32();
  const Tensors eager_results = try_stages_eagerly(engine);
  try {
    TORCH_CHECK(resizes_rightly(), "its pixels differ from the host's");
  } catch (const std::exception& error) {
    resizes_ = false;
    std::erase_if(resizers_, [](const auto& entry) { return entry.first[1] != kNoCanvas; });
    engine.warn(fallback_warning("resizing", error, "the host resizes the images"));
  }
  if (program_.watcher.self != nullptr) return;
  try {
    capture_model(eager_results, engine);
    is_captured_ = true;
  } catch (const std::exception& error) {
    for (Stage* stage : usual_stages()) stage->replay = {};
    return engine.warn(fallback_warning("capture", error, "each call runs eagerly"));
  }
  try {
    capture_resizing(engine);
  } catch (const std::exception& error) {
    for (auto& [key, stage] : resizers_) stage.replay = {};
    engine.warn(fallback_warning("capturing the resizing", error, "the resizing runs eagerly"));
  }
  try {
    check_joining();
  } catch (const std::exception& error) {
    device_.vendor.join = nullptr;
    engine.warn(fallback_warning("joining the graphs", error, "a call replays several"));
  }
  joined_.clear();
  report_warnings(engine);
}

std::vector<Executable::Stage*> Executable::usual_stages() {
  std::vector<Stage*> stages;
  for (std::vector<Stage>* list : {&encoders_, &networks_}) {
    for (Stage& stage : *list) {
      if (!stage.is_rare) stages.push_back(&stage);
    }
  }
  return stages;
}

void Executable::prepare_trial() {
  const auto randomise = [](const at::Tensor& images) {
    // Use a private generator, to leave the user's random state untouched.
    images.copy_(at::empty(images.sizes(), at::kFloat).uniform_(-1, 1, at::detail::createCPUGenerator(1)));
  };
  if (patches_.defined()) randomise(patches_.slice(0, 0, Trial::kImages));
  for (const at::Tensor& table : features_) randomise(table.slice(0, 0, Trial::kImages));
  results_.zero_();
  host_results_.zero_();
}

at::Tensor Executable::try_stage(const Stage& stage) {
  prepare_trial();
  const auto index_in = [&](const std::vector<Stage>& list) {
    return std::ranges::find(list, &stage, [](const Stage& own) { return &own; }) - list.begin();
  };
  if (const Index bucket = index_in(networks_); bucket < std::ssize(networks_)) {
    const Trial trial(program_, program_.buckets[bucket], ModelGraph::main);
    launch({{&stage, &trial.call()}});
    download(bucket);
    return host_results_.clone();
  }
  const Trial trial(program_, program_.image_buckets[index_in(encoders_)], ModelGraph::vision);
  launch({{&stage, &trial.call()}});
  Tensors encoded;
  for (const at::Tensor& table : features_) encoded.push_back(table.slice(0, 0, Trial::kImages).cpu().flatten());
  return at::cat(encoded);
}

Tensors Executable::try_stages_eagerly(const Engine& engine) {
  const std::vector<Stage*> stages = usual_stages();
  Tensors results(stages.size());
  // When an operator is disabled, its replacement must be checked on every bucket too.
  for (bool has_dropped = true; std::exchange(has_dropped, false);) {
    for (std::size_t i = 0; i < stages.size(); ++i) {
      results[i] = try_stage(*stages[i]);
      for (const std::string& warning : operators_.take_warnings()) {
        engine.warn(warning);
        has_dropped = true;
      }
      engine.progress("Checking the fused operators", static_cast<double>(i + 1) / static_cast<double>(stages.size()));
    }
  }
  return results;
}

bool Executable::resizes_rightly() {
  const Call call = call_with(program_.probe);
  const at::Tensor expected = at::tensor(program_.probe.patches);
  return std::ranges::all_of(resizers_, [&](const auto& entry) {
    const auto& [images, canvas, is_rare] = entry.first;
    if (canvas == kNoCanvas) return true;
    patches_.zero_();
    launch({{&entry.second, &call}});
    const at::Tensor made = patches_.narrow(0, 0, images).cpu().flatten(1).narrow(1, 0, expected.numel());
    return at::allclose(made, expected, 0, kPatchLimit);
  });
}

void Executable::capture(std::vector<Stage*> stages, const Engine& engine) {
  // Capture the largest stages first, so that the others fit into their memory.
  std::ranges::reverse(stages);
  // Zero the inputs, so that a graph which bakes one in fails its check.
  uploads_.zero_();
  for (std::size_t i = 0; i < stages.size(); ++i) {
    stages[i]->replay = device_.vendor.capture([stage = stages[i]] { stage->tape.run(); });
    engine.progress("Capturing", static_cast<double>(i + 1) / static_cast<double>(stages.size()));
  }
}

void Executable::capture_model(const Tensors& eager_results, const Engine& engine) {
  const std::vector<Stage*> stages = usual_stages();
  capture(stages, engine);
  for (std::size_t i = 0; i < stages.size(); ++i) {
    TORCH_CHECK(!relative_difference(try_stage(*stages[i]), eager_results[i], kReplayLimit),
                "a replay differs from the eager run");
  }
}

void Executable::capture_resizing(const Engine& engine) {
  // Patches from the host are only copied, which needs no capture.
  std::vector<Stage*> stages;
  for (auto& [key, stage] : resizers_) {
    if (key[1] != kNoCanvas) stages.push_back(&stage);
  }
  capture(stages, engine);
  TORCH_CHECK(resizes_rightly(), "a replay's pixels differ from the host's");
}

/// Every joined graph is built in the same way, so one stands for all. The first bucket of each kind is never rare.
void Executable::check_joining() {
  const auto resizer = encoders_.empty() ? resizers_.end() : resizers_.find(key_of(program_.image_buckets[0], 0));
  if (!device_.vendor.join || resizer == resizers_.end()) return;
  const Call image = call_with(program_.probe);
  const Trial vision(program_, program_.image_buckets[0], ModelGraph::vision);
  const Trial main(program_, program_.buckets[0], ModelGraph::main);
  const auto run_all = [&] {
    prepare_trial();
    launch({{&resizer->second, &image}, {encoders_.data(), &vision.call()}, {networks_.data(), &main.call()}});
    download(0);
    return host_results_.clone();
  };
  const at::Tensor separately = run_all();
  TORCH_CHECK(!relative_difference(run_all(), separately, kReplayLimit), "the joined graph differs from its parts");
}

}  // namespace sinew::aten
