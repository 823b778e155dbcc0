#include "sinew/action_queue.h"

#include <future>
#include <limits>

#include "policy/chunk_schedule.h"

namespace sinew {

struct ActionQueue::Impl {
  std::vector<float> rows(Index first, Index end) const {
    return {chunk.values.begin() + first * chunk.dim, chunk.values.begin() + end * chunk.dim};
  }

  bool arrives_within(double seconds) const {
    return pending.wait_for(std::chrono::duration<double>(seconds)) == std::future_status::ready;
  }

  void wait_until_timeout() const {
    while (!arrives_within(schedule.seconds_left())) {
      if (schedule.seconds_left() == 0) schedule.time_out();
    }
  }

  void start_episode(const Observation& observation) {
    schedule.request_first();
    // A call that timed out earlier must end first, because the policy may not take two at once.
    if (pending.valid()) {
      wait_until_timeout();
      schedule.request_first();
    }
    // No chunk of an earlier episode may be averaged with this one.
    pending = std::async(std::launch::async, std::ref(infer), observation,
                         Sampling{.elapsed_steps = std::numeric_limits<int>::max()});
    wait_until_timeout();
    chunk = pending.get();
    schedule.start(chunk.horizon);
  }

  void receive_if_ready() {
    if (!pending.valid()) return;
    if (!arrives_within(0)) {
      if (schedule.seconds_left() == 0) schedule.time_out();
      return;
    }
    Actions received = pending.get();
    if (schedule.accept(received.horizon)) chunk = std::move(received);
  }

  void request_if_due(const Observation& observation) {
    const std::optional<ChunkSchedule::Request> request = pending.valid() ? std::nullopt : schedule.request_if_due();
    if (!request) return;
    Sampling sampling{.rtc = {.remaining = rows(request->first_row, chunk.horizon),
                              .delay = static_cast<int>(request->delay),
                              .execution_horizon = static_cast<int>(request->execution_horizon)},
                      .elapsed_steps = static_cast<int>(request->elapsed_steps)};
    pending = std::async(std::launch::async, std::ref(infer), observation, std::move(sampling));
  }

  Infer infer;
  ChunkSchedule schedule;
  Actions chunk;
  std::future<Actions> pending;
};

ActionQueue::ActionQueue(Infer infer, int blend) : ActionQueue(std::move(infer), blend, {}) {}
ActionQueue::ActionQueue(const Policy& policy, int blend) : ActionQueue(policy, blend, {}) {}

ActionQueue::ActionQueue(Infer infer, int blend, const QueueLimits& limits)
    : impl_(std::make_unique<Impl>(std::move(infer), ChunkSchedule(blend, limits.timeout, limits.max_age))) {}

ActionQueue::ActionQueue(const Policy& policy, int blend, const QueueLimits& limits)
    : ActionQueue(
          [session = std::make_shared<Session>(policy)](const Observation& observation, const Sampling& sampling) {
            return session->infer(observation, sampling);
          },
          blend, limits) {}

ActionQueue::ActionQueue(ActionQueue&&) noexcept = default;
ActionQueue& ActionQueue::operator=(ActionQueue&&) noexcept = default;
ActionQueue::~ActionQueue() = default;

std::optional<std::vector<float>> ActionQueue::next(const Observation& observation) {
  Impl& q = *impl_;
  q.schedule.tick();
  try {
    if (q.schedule.needs_first_chunk()) {
      q.start_episode(observation);
    } else {
      q.receive_if_ready();
      q.request_if_due(observation);
    }
  } catch (...) {
    q.schedule.reset();
    throw;
  }
  const std::optional<Index> row = q.schedule.take_row();
  if (!row) return std::nullopt;
  return q.rows(*row, *row + 1);
}

void ActionQueue::reset() {
  if (impl_->pending.valid() && impl_->arrives_within(impl_->schedule.seconds_left())) impl_->pending = {};
  impl_->schedule.reset();
}

int ActionQueue::delay() const { return static_cast<int>(impl_->schedule.delay()); }
std::int64_t ActionQueue::empty_ticks() const { return impl_->schedule.empty_ticks(); }
std::int64_t ActionQueue::stale_chunks() const { return impl_->schedule.stale_chunks(); }

}  // namespace sinew
