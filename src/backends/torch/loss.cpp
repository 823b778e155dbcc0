#include "backends/torch/loss.h"

#include <regex>

#include "backends/torch/executable.h"
#include "backends/torch/model_program.h"

namespace sinew::aten {
namespace {

/// An accelerator's libraries pick or compile kernels for each new shape, and its allocator splinters when sizes vary.
/// So a batch's prompts are padded to a multiple of this.
constexpr Index kTrainingPromptStep = 16;

bool is_layer(const std::string& name) {
  static const std::regex kLayer(R"(.*(\.layers|blocks|\.layer[0-9])\.[0-9]+)");
  return std::regex_match(name, kLayer);
}

/// Marks the values that PyTorch gives, and the layers' ends, where activations may be dropped and recomputed.
void mark_for_training(Net& net, const graph::Graph& graph, const std::vector<std::string>& given) {
  std::map<std::string_view, int> places;
  for (const std::string& name : given) places.emplace(name, places.size());
  for (std::size_t id = 0; id < net.values.size(); ++id) {
    const std::string& name = graph.values[id].name;
    net.values[id].ends_layer = is_layer(name);
    if (!places.contains(name)) continue;
    net.values[id].given = places.at(name);
    net.values[id].is_constant = false;
  }
}

Program loss_program(const LossSpec& spec, const std::string& device) {
  Program program = model_program(device, spec.vision, spec.main, spec.feature_inputs, spec.dumper);
  mark_for_training(program.vision, spec.vision, spec.given);
  mark_for_training(program.main, spec.main, spec.given);
  return program;
}

class TorchLoss final : public Loss {
 public:
  TorchLoss(const LossSpec& spec, const std::string& device)
      : vision_(spec.vision),
        main_(spec.main),
        dumper_(spec.dumper),
        padded_variable_(device == "cpu" ? std::nullopt : spec.prompt_variable),
        executable_(loss_program(spec, device), spec.main, spec.vision, spec.reporter) {}

  std::uintptr_t handle() const override { return executable_.handle(); }

  void stage(std::span<const LossInputs* const> batch, bool uses_fused_operators) override {
    Call call{.is_plain = !uses_fused_operators};
    std::vector<graph::Counts> counts;
    std::vector<graph::Counts> vision_counts;
    for (const LossInputs* example : batch) {
      counts.push_back(example->feed.counts);
      if (padded_variable_) {
        const std::size_t i = *padded_variable_;
        const Index padded = std::min(round_up(example->feed.counts[i], kTrainingPromptStep), main_.limits[i]);
        call.least_counts[i] = std::max(call.least_counts[i], padded);
      }
      Sample& sample = call.samples.emplace_back(Sample{.feed = pointers_to(example->feed, main_)});
      for (const auto& [patches, feed] : example->images) {
        sample.views.push_back({.feed = pointers_to(feed, vision_), .pixels = patches.data()});
        vision_counts.push_back(feed.counts);
      }
    }
    if (dumper_ != nullptr) dumper_->begin_pass(counts, vision_counts);
    executable_.stage(std::move(call));
  }

 private:
  const graph::Graph& vision_;
  const graph::Graph& main_;
  Dumper* dumper_;
  std::optional<std::size_t> padded_variable_;
  LossExecutable executable_;
};

}  // namespace

std::unique_ptr<Loss> compile_loss(const LossSpec& spec, const std::string& device) {
  return std::make_unique<TorchLoss>(spec, device);
}

}  // namespace sinew::aten
