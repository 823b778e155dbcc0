#include "sinew/policy.h"

#include "base/call_mutex.h"
#include "policy/engine.h"

namespace sinew {

struct Policy::Impl {
  Impl(const std::string& checkpoint, const Options& options)
      : engine(checkpoint, options), info(engine.checkpoint().info()) {}

  Engine engine;
  PolicyInfo info;
  CallMutex turn;
  std::uint64_t own_next_seed = 0;
};

Policy::Policy(const std::string& checkpoint, const Options& options)
    : impl_(std::make_shared<Impl>(checkpoint, options)) {}
Policy::Policy(Policy&&) noexcept = default;
Policy& Policy::operator=(Policy&&) noexcept = default;
Policy::~Policy() = default;

const PolicyInfo& Policy::info() const { return impl_->info; }

Actions Policy::infer(const Observation& observation, const Sampling& sampling) {
  const std::scoped_lock lock(impl_->turn);
  Engine& engine = impl_->engine;
  const Inputs inputs = engine.prepare(observation, sampling.rtc);
  return engine.run(inputs, engine.checkpoint().noise_for(sampling, impl_->own_next_seed));
}

std::map<std::string, std::int64_t> Policy::alarms() const { return impl_->engine.alarms().counts(); }

struct Session::Impl {
  std::shared_ptr<Policy::Impl> policy;
  RobotHistory robot;
  SessionCache cache;
  std::uint64_t next_seed = 0;
};

Session::Session(const Policy& policy)
    : impl_(std::make_unique<Impl>(Impl{policy.impl_, policy.impl_->engine.new_robot()})) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

Actions Session::infer(const Observation& observation, const Sampling& sampling) {
  const std::scoped_lock lock(impl_->policy->turn);
  return impl_->policy->engine.infer(observation, sampling, impl_->next_seed, &impl_->cache, impl_->robot);
}

void Session::reset() {
  const std::scoped_lock lock(impl_->policy->turn);
  impl_->robot.start_episode();
}

Reuse Session::last_reuse() const {
  const std::scoped_lock lock(impl_->policy->turn);
  return impl_->cache.reuse;
}

}  // namespace sinew
