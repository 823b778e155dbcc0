#include "sinew/policy.h"

#include <mutex>

#include "policy/engine.h"

namespace sinew {

struct Policy::Impl {
  Impl(const std::string& checkpoint, const Options& options)
      : engine(checkpoint, options), info(engine.checkpoint().info()) {}

  Engine engine;
  PolicyInfo info;
  std::mutex turn;
  std::uint64_t next_seed = 0;
};

Policy::Policy(const std::string& checkpoint, const Options& options)
    : impl_(std::make_unique<Impl>(checkpoint, options)) {}
Policy::Policy(Policy&&) noexcept = default;
Policy& Policy::operator=(Policy&&) noexcept = default;
Policy::~Policy() = default;

const PolicyInfo& Policy::info() const { return impl_->info; }

Actions Policy::infer(const Observation& observation, const Sampling& sampling) {
  if (sampling.seed && !sampling.noise.empty()) fail("give a seed or noise, not both");
  const std::scoped_lock lock(impl_->turn);
  Engine& engine = impl_->engine;
  Inputs inputs = engine.prepare(observation);
  if (!sampling.noise.empty()) return engine.run(std::move(inputs), sampling.noise);
  return engine.run(std::move(inputs), engine.noise_from(sampling.seed ? *sampling.seed : impl_->next_seed++));
}

}  // namespace sinew
