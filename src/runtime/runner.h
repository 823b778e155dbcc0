#pragma once

#include <map>

#include "base/memory.h"
#include "graph/backend.h"
#include "runtime/kernel_timing.h"
#include "runtime/model_inputs.h"
#include "sinew/policy.h"

namespace sinew {

/// The inputs and outputs of one stage, from the last time that it ran.
struct StageCache {
  std::optional<std::vector<Tensor>> inputs;  ///< The inputs are unset while the outputs are invalid.
  std::vector<float> patches;                 ///< A camera's first input is kept here, because a tensor would copy it.
  graph::Counts counts{};
  std::vector<Buffer> outputs;
  /// A back end that keeps the outputs on its device gives them this number instead. 0 means that there are none.
  std::uint64_t ticket = 0;
};

/// Keeps one call's results for the next. A stage runs again unless its inputs are bit-identical, so reuse is exact.
struct SessionCache {
  std::map<std::string, StageCache> cameras;
  StageCache prefix;
  StageCache denoising;
  Reuse reuse;  ///< Records what the last call reused.
  /// A cache that is invalidated before each call says so here, which spares a back end from recording its inputs.
  bool is_scratch = false;

  /// Makes the next call compute everything. The buffers stay allocated.
  void invalidate();
};

/// Describes the device that a loaded model runs on. A back end leaves empty the fields that do not apply to it.
struct DeviceStatus {
  std::string name;  ///< The manufacturer gives the device this name.
  Index threads = 0;
  std::string simd;
  std::string pytorch_version;
  Index buckets = 0;
  bool is_captured = false;     ///< Calls replay a graph that was captured at start-up.
  bool rounds_float32 = false;  ///< The device multiplies float32 matrices in float16.
  std::vector<std::string> fused_operators;
  std::vector<std::string> dropped_operators;  ///< These fused operators failed their check, and are not used.
  std::vector<KernelTiming> kernel_timings;    ///< These are all the timings that are known for this kind of device.
};

/// A model that is compiled for a device.
class Runner {
 public:
  struct Call {
    const ModelInputs* inputs;
    std::span<const float> noise;
    SessionCache* cache;  ///< No two calls of a batch may share a cache.

    /// Returns the values of one of the main graph's inputs, other than the image features.
    const void* input(const std::string& name) const;
  };

  struct StageSeconds {
    double vision = 0;
    double prefix = 0;
    double denoising = 0;
  };

  virtual ~Runner() = default;

  /// Returns the time of each stage, if this runner runs them separately.
  virtual std::optional<StageSeconds> run(std::span<const Call> batch) = 0;
  /// Returns the normalised, padded actions of the last call that used this cache.
  virtual std::span<const float> actions(const SessionCache& cache) const = 0;
  /// Returns the graphs after their passes, starting with the vision graph.
  virtual std::vector<const graph::Graph*> graphs() const = 0;
  virtual DeviceStatus status() const = 0;

  /// Visits each node that runs in a call that reuses nothing. It visits the vision graph once for each camera.
  void for_each_node(
      const ModelInputs& inputs,
      const std::function<void(const graph::Graph&, const graph::Node&, const graph::Counts&)>& visit) const;
  /// Counts the floating-point operations of a call that reuses nothing, or only those in one precision.
  double count_flops(const ModelInputs& inputs, std::optional<graph::Precision> only = {}) const;
};

}  // namespace sinew
