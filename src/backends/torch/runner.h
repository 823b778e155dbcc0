#pragma once

#include "backends/torch/executable.h"
#include "backends/torch/feature_slots.h"
#include "runtime/device.h"

namespace sinew::aten {

/// Runs a model as one program on the device, from the images' bytes to the normalised actions. Of a session's results,
/// it reuses only the features of unchanged cameras.
class TorchRunner final : public Runner {
 public:
  /// `host` folds the constants.
  TorchRunner(const RunnerSpec& spec, const std::string& device, int threads, graph::Backend& host);

  std::optional<StageSeconds> run(std::span<const Runner::Call> batch) override;
  std::span<const float> actions(const SessionCache& cache) const override;
  std::vector<const graph::Graph*> graphs() const override { return {&vision_, &main_}; }
  DeviceStatus status() const override;

 private:
  Program program_for(const RunnerSpec& spec, const std::string& device, int threads) const;
  Sample sample_of(const Runner::Call& call) const;

  graph::Graph vision_;
  graph::Graph main_;
  std::vector<std::string> feature_inputs_;
  Index action_values_;
  std::vector<Bucket> buckets_;
  std::vector<Bucket> image_buckets_;
  std::vector<Canvas> canvases_;
  FeatureSlots slots_;
  bool is_dumping_;
  std::vector<KernelTiming> known_timings_;
  WarnOnce warn_;
  Executable executable_;
};

}  // namespace sinew::aten
