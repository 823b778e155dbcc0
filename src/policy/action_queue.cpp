#include "sinew/action_queue.h"

#include <deque>
#include <future>

#include "base/error.h"
#include "base/numbers.h"

namespace sinew {

struct ActionQueue::Impl {
  static constexpr std::size_t kDelaysKept = 10;

  int delay() const { return delays.empty() ? 0 : std::ranges::max(delays); }
  int rows() const { return static_cast<int>(actions.size()); }

  void adopt(const Actions& chunk, int first_row) {
    horizon = chunk.horizon;
    actions.clear();
    for (Index row = first_row; row < chunk.horizon; ++row) {
      actions.emplace_back(chunk.values.begin() + row * chunk.dim, chunk.values.begin() + (row + 1) * chunk.dim);
    }
  }

  void ask(const Observation& observation) {
    promised = std::min(delay(), rows());
    executed = 0;
    Sampling sampling{.rtc = {.delay = promised, .execution_horizon = std::max(1, promised + blend)}};
    for (const std::vector<float>& action : actions) {
      sampling.rtc.remaining.insert(sampling.rtc.remaining.end(), action.begin(), action.end());
    }
    pending = std::async(std::launch::async, std::ref(infer), observation, std::move(sampling));
  }

  void receive() {
    const Actions chunk = pending.get();
    delays.push_back(executed);
    if (delays.size() > kDelaysKept) delays.pop_front();
    // A late chunk has left the path that the robot took. If there is time, another is better than that jump.
    if (executed <= promised || rows() < executed) adopt(chunk, executed);
  }

  Infer infer;
  int blend;
  int horizon = 0;  ///< 0 before an episode's first chunk.
  std::deque<std::vector<float>> actions;
  std::deque<int> delays;
  int promised = 0;
  int executed = 0;  ///< Since the pending chunk's observation.
  std::future<Actions> pending;
};

ActionQueue::ActionQueue(Infer infer, int blend) : impl_(std::make_unique<Impl>(std::move(infer), blend)) {
  if (blend < 0 || blend > 1'000'000) fail("blend must be from 0 to 1000000, but is {}", blend);
}

ActionQueue::ActionQueue(const Policy& policy, int blend)
    : ActionQueue(
          [session = std::make_shared<Session>(policy)](const Observation& observation, const Sampling& sampling) {
            return session->infer(observation, sampling);
          },
          blend) {}

ActionQueue::ActionQueue(ActionQueue&&) noexcept = default;
ActionQueue& ActionQueue::operator=(ActionQueue&&) noexcept = default;
ActionQueue::~ActionQueue() = default;

std::optional<std::vector<float>> ActionQueue::next(const Observation& observation) {
  Impl& q = *impl_;
  if (q.horizon == 0) {
    q.adopt(q.infer(observation, {}), 0);
  } else {
    if (q.pending.valid() && q.pending.wait_for(std::chrono::seconds(0)) == std::future_status::ready) q.receive();
    // The first measures the delay, at once, so that there is time for one that allows for it.
    const bool is_due = q.delays.empty() || q.rows() <= std::max(q.horizon / 2, q.delay() + q.blend);
    if (!q.pending.valid() && is_due) q.ask(observation);
  }
  if (q.actions.empty()) return std::nullopt;
  std::vector<float> action = std::move(q.actions.front());
  q.actions.pop_front();
  ++q.executed;
  return action;
}

void ActionQueue::reset() {
  impl_->pending = {};
  impl_->actions.clear();
  impl_->horizon = 0;
}

int ActionQueue::delay() const { return impl_->delay(); }

}  // namespace sinew
