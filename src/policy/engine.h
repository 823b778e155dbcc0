#pragma once

#include <span>

#include "backends/cpu/backend.h"
#include "policy/checkpoint.h"
#include "policy/network.h"

namespace sinew {

/// For the options' threads, instruction set and cache.
cpu::Backend backend_of(const Options& options);

/// Says so if the precision gains no time with these kernels.
void warn_if_no_faster(const cpu::Kernels& kernels, graph::Precision precision, const Reporter& reporter);

/// A checkpoint compiled for a back end. Policy is its public face; the command line uses its stages apart.
class Engine {
 public:
  Engine(const std::string& name, const Options& options, Index max_batch = 1);

  const Checkpoint& checkpoint() const { return checkpoint_; }
  const cpu::Backend& backend() const { return backend_; }
  const Network& network() const { return network_; }
  Network& network() { return network_; }

  /// Warns of an absent camera or a truncated prompt, unless the call before did: control loops repeat themselves.
  Inputs prepare(const Observation& observation, const Continuation& continuation = {});
  /// With no memory, it reuses nothing.
  Actions run(Inputs inputs, std::span<const float> noise, Memory* memory = nullptr);

 private:
  Reporter reporter_;
  cpu::Backend backend_;
  Checkpoint checkpoint_;
  Network network_;
  Memory scratch_;
  std::vector<std::string> last_warnings_;
};

}  // namespace sinew
