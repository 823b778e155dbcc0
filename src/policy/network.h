#pragma once

#include <functional>
#include <map>
#include <memory>

#include "base/memory.h"
#include "graph/backend.h"
#include "models/model.h"
#include "policy/inputs.h"
#include "policy/recipe.h"

namespace sinew {

/// What one stage took and gave the last time that it ran.
struct Memo {
  std::optional<Feed> feed;
  graph::Counts counts{};
  std::vector<Buffer> outputs;
};

/// What a call leaves for the next. A stage runs again unless its inputs are the same to the bit, so reuse is exact.
struct Memory {
  std::map<std::string, Memo> cameras;
  Memo prefix;
  Memo denoising;
  Reuse reuse;  ///< Of the last call.

  /// Keeps the room.
  void forget();
};

/// A model compiled for a back end, as three plans: the vision tower, the prefix (all else that no input of
/// the denoising reaches) and the denoising.
class Network {
 public:
  /// With probes it computes in float32, and each layer once more as the recipe says.
  enum class Use : std::uint8_t { run, probe };

  Network(const models::Model& model, const Recipe& recipe, Use use, std::span<const std::string> disabled_passes,
          graph::Backend& backend, const Reporter& reporter, Index max_batch = 1);

  struct Call {
    const Inputs* inputs;
    std::span<const float> noise;
    Memory* memory;  ///< Its own.
  };

  struct Seconds {
    double vision = 0;
    double prefix = 0;
    double denoising = 0;
  };

  /// A call's result does not depend on the others.
  Seconds run(std::span<const Call> batch);
  /// The normalised, padded actions of the memory's last call.
  std::span<const float> actions(const Memory& memory) const { return denoising_.output(memory.denoising, 0); }

  /// Calls `visit(layer, values)` for each of the last call's probes.
  void for_each_probe(const Memory& memory,
                      const std::function<void(const std::string&, std::span<const float>)>& visit) const;

  /// Of a call that reuses nothing: all of them, or those in one precision.
  double count_flops(const Inputs& inputs, std::optional<graph::Precision> only = {}) const;
  /// The vision tower's, the prefix's and the denoising's, after the passes.
  std::vector<const graph::Graph*> graphs() const { return {&vision_.graph, &prefix_.graph, &denoising_.graph}; }

 private:
  struct Stage {
    graph::Graph graph;
    std::unique_ptr<graph::Plan> plan;
    Index first_probe = 0;  ///< Among its outputs.

    /// Makes room in `memo`, and forgets what it held.
    graph::Sample sample_into(Memo& memo, const graph::Counts& counts) const;
    std::span<const float> output(const Memo& memo, Index index) const;
  };

  void see(std::span<const Call> batch);
  void read(std::span<const Call> batch);
  void denoise(std::span<const Call> batch);

  Stage vision_;
  Stage prefix_;
  Stage denoising_;
  std::vector<std::string> denoising_inputs_;  ///< Those before the prefix's results.
};

}  // namespace sinew
