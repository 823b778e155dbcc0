#pragma once

#include <span>

#include "backends/cpu/backend.h"
#include "policy/checkpoint.h"

namespace sinew {

/// A checkpoint compiled for a back end. Policy is its public face; the command line uses its stages apart.
class Engine {
 public:
  Engine(const std::string& name, const Options& options);

  const Checkpoint& checkpoint() const { return checkpoint_; }
  cpu::Backend& backend() { return backend_; }

  /// Warns of an absent camera or a truncated prompt, unless the call before did: control loops repeat themselves.
  Inputs prepare(const Observation& observation);
  std::vector<float> noise_from(std::uint64_t seed) const;
  void check_noise(std::span<const float> noise) const;
  Actions run(Inputs inputs, std::span<const float> noise);

 private:
  void check_actions(const Frame& frame) const;

  Reporter reporter_;
  cpu::Backend backend_;
  Checkpoint checkpoint_;
  std::unique_ptr<graph::Plan> plan_;
  std::vector<std::string> last_warnings_;
};

}  // namespace sinew
