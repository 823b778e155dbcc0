#include "policy/chunk_schedule.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/stopwatch.h"

namespace sinew {
namespace {

template <class Number>
void keep_last_ten(std::deque<Number>& history, Number latest) {
  constexpr std::size_t kKept = 10;
  history.push_back(latest);
  if (history.size() > kKept) history.pop_front();
}

/// Returns the lower median, so that one stall does not count as usual.
double usual(const std::deque<double>& history) {
  std::vector<double> sorted(history.begin(), history.end());
  std::ranges::sort(sorted);
  return sorted.empty() ? 0 : sorted[(sorted.size() - 1) / 2];
}

}  // namespace

ChunkSchedule::ChunkSchedule(Index blend, double timeout, std::optional<double> max_age, std::function<double()> clock)
    : blend_(blend), timeout_(timeout), max_age_(max_age), clock_(std::move(clock)) {
  if (blend < 0 || blend > 1'000'000) fail("blend must be from 0 to 1000000, but is {}", blend);
  if (!(timeout > 0)) fail("timeout must be above 0 seconds, but is {}", timeout);
  if (max_age && !(*max_age > 0)) fail("max_age must be above 0 seconds, but is {}", *max_age);
  if (!clock_) clock_ = [watch = Stopwatch()] { return watch.seconds(); };
}

void ChunkSchedule::tick() {
  const double last = std::exchange(ticked_at_, clock_());
  if (needs_first_chunk()) return;
  // The first interval is judged before it counts as usual, or a pause right there would excuse itself.
  drop_if_stale();
  keep_last_ten(tick_seconds_, ticked_at_ - last);
}

void ChunkSchedule::start(Index rows) {
  keep_last_ten(latencies_, clock_() - requested_at_);
  ticked_at_ = clock_();
  rows_since_request_ = 0;
  adopt(rows);
}

double ChunkSchedule::seconds_left() const {
  constexpr double kLongestWait = 1e6;  // An infinite time would overflow the callers' clocks.
  return std::clamp(requested_at_ + timeout_ - clock_(), 0.0, kLongestWait);
}

void ChunkSchedule::time_out() const {
  fail("the policy gave no actions within the queue's timeout of {} s", timeout_);
}

void ChunkSchedule::adopt(Index rows) {
  horizon_ = rows;
  next_row_ = rows_since_request_;
  observed_at_ = requested_at_;
  drop_if_stale();
}

void ChunkSchedule::drop_if_stale() {
  constexpr double kSlackSeconds = 2;
  constexpr double kSlackFactor = 1.5;
  const double usual_age = usual(latencies_) + static_cast<double>(next_row_) * usual(tick_seconds_);
  if (rows_left() == 0 || clock_() - observed_at_ <= max_age_.value_or(kSlackSeconds + kSlackFactor * usual_age)) {
    return;
  }
  next_row_ = horizon_;
  ++stale_chunks_;
}

std::optional<ChunkSchedule::Request> ChunkSchedule::request_if_due() {
  // The first request is made at once to measure the delay, which leaves time for another that allows for it.
  if (!delays_.empty() && rows_left() > std::max(horizon_ / 2, delay() + blend_)) return std::nullopt;
  requested_at_ = clock_();
  promised_delay_ = std::min(delay(), rows_left());
  return Request{horizon_ - rows_left(), promised_delay_, std::max<Index>(1, promised_delay_ + blend_),
                 std::exchange(rows_since_request_, 0)};
}

bool ChunkSchedule::accept(Index rows) {
  keep_last_ten(delays_, rows_since_request_);
  keep_last_ten(latencies_, clock_() - requested_at_);
  // A late chunk would make the robot jump, so it is discarded if there is time to wait for another.
  if (rows_since_request_ > promised_delay_ && rows_left() >= rows_since_request_) return false;
  adopt(rows);
  return true;
}

std::optional<Index> ChunkSchedule::take_row() {
  if (rows_left() == 0) {
    ++empty_ticks_;
    return std::nullopt;
  }
  ++rows_since_request_;
  return next_row_++;
}

Index ChunkSchedule::delay() const { return delays_.empty() ? 0 : std::ranges::max(delays_); }

Index ChunkSchedule::rows_left() const { return std::max<Index>(0, horizon_ - next_row_); }

}  // namespace sinew
