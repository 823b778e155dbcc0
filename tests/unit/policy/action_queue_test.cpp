#include "sinew/action_queue.h"

#include <numeric>
#include <semaphore>
#include <thread>

#include "formats/json.h"
#include "formats/npy.h"
#include "policy/chunk_schedule.h"
#include "support/files.h"

namespace sinew::testing {
namespace {

constexpr int kHorizon = 20;

TEST(ActionQueue, GivesEachStepOnceWhateverTheLatency) {
  for (const int latency : {1, 3, 15, 40}) {
    std::counting_semaphore<> may_answer(1);
    std::atomic<int> asked = 0;
    // The mock policy's actions count up from the state.
    ActionQueue queue([&](const Observation& observation, const Sampling& sampling) {
      ++asked;
      may_answer.acquire();
      EXPECT_LE(sampling.rtc.delay, std::ssize(sampling.rtc.remaining));
      EXPECT_TRUE(sampling.rtc.remaining.empty() || sampling.rtc.remaining[0] == observation.state[0]);
      Actions chunk{kHorizon, 1, std::vector<float>(kHorizon)};
      std::iota(chunk.values.begin(), chunk.values.end(), observation.state[0]);
      return chunk;
    });
    Observation observation{.state = {0}};
    for (int answered = 1, waited = 0; observation.state[0] < 5 * kHorizon; std::this_thread::yield()) {
      if (const auto action = queue.next(observation)) {
        EXPECT_EQ((*action)[0], observation.state[0]++);
      }
      if (asked > answered && ++waited % latency == 0) {
        ++answered;
        may_answer.release();
      }
    }
    EXPECT_GE(queue.delay(), std::min(latency, 3));
    may_answer.release();
    queue.reset();
    may_answer.release();
    EXPECT_EQ(queue.next({.state = {-7}}), std::vector<float>{-7});
  }
}

/// A control loop at 30 Hz on a clock that the test moves.
class Schedule : public ::testing::Test {
 protected:
  static constexpr double kTick = 1.0 / 30;

  /// Runs ticks, on which a requested chunk arrives `latency` later. Returns the greatest age of an action.
  double run(int ticks, double latency) {
    double oldest = 0;
    for (int i = 0; i < ticks; ++i, now += kTick) {
      schedule.tick();
      if (schedule.needs_first_chunk()) {
        schedule.request_first();
        observed = std::exchange(now, now + latency);
        schedule.start(kHorizon);
      } else {
        if (asked && now >= *asked + latency) {
          if (schedule.accept(kHorizon)) observed = *asked;
          asked.reset();
        }
        if (!asked && schedule.request_if_due()) asked = now;
      }
      if (schedule.take_row()) oldest = std::max(oldest, now - observed);
    }
    return oldest;
  }

  double now = 0;
  double observed = 0;
  std::optional<double> asked;
  ChunkSchedule schedule{8, 60, {}, [this] { return now; }};
};

TEST_F(Schedule, DropsAChunkAfterItsPolicyStalled) {
  EXPECT_LT(run(100, 0.1), 1);
  EXPECT_EQ(schedule.empty_ticks(), 0);
  EXPECT_LT(run(170, 5), 1);
  EXPECT_LT(run(100, 0.1), 3);
  EXPECT_GE(schedule.stale_chunks(), 1);
  EXPECT_GT(schedule.empty_ticks(), 100);
  EXPECT_TRUE(schedule.take_row());
}

TEST_F(Schedule, DropsItsChunkAfterTheLoopPaused) {
  for (const int ticks : {1, 40}) {
    run(ticks, 0.1);
    now += 5;
    EXPECT_LT(run(40, 0.1), 1);
  }
}

TEST_F(Schedule, KeepsTheChunksOfAPolicyThatIsAlwaysSlow) {
  EXPECT_GT(run(2000, 7), 7);
  EXPECT_EQ(schedule.stale_chunks(), 0);
}

TEST(ActionQueue, TimesOutUntilItsPolicyAnswersAgain) {
  std::counting_semaphore<> may_answer(1);
  ActionQueue queue(
      [&](const Observation& observation, const Sampling& /*sampling*/) {
        may_answer.acquire();
        return Actions{kHorizon, 1, std::vector(kHorizon, observation.state[0])};
      },
      8, {.timeout = 0.5});
  const auto run_on = [&] {
    for (;;) queue.next({.state = {1}});
  };
  EXPECT_THAT(run_on, refuses("timeout of 0.5 s"));
  EXPECT_GT(queue.empty_ticks(), 0);
  EXPECT_THAT([&] { queue.next({.state = {2}}); }, refuses("timeout"));
  may_answer.release(2);
  EXPECT_EQ(queue.next({.state = {3}}), std::vector<float>{3});
}

class Continued : public ::testing::Test {
 protected:
  const Path folder = in_repository("tests/data/lerobot/pi05-fine-tune");
  Policy policy{folder / "checkpoint",
                {.tokenizer = in_repository("tests/data/tokenizer"), .on_warning = [](const std::string&) {}}};
  const Observation observation = read_observation(folder / "observation.json");
};

TEST_F(Continued, ChunksMatchLeRobots) {
  const Json given = Json::read(in_repository("tests/data/rtc/defaults/rtc.json"));
  Sampling sampling{.noise = read_npy(folder / "noise.npy").floats(),
                    .rtc = {.delay = static_cast<int>(given["delay"].number())}};
  for (const Json& row : given["remaining"].items()) {
    std::ranges::copy(row.numbers(), std::back_inserter(sampling.rtc.remaining));
  }
  EXPECT_THAT(policy.infer(observation, sampling).values,
              ::testing::Pointwise(::testing::FloatNear(2e-4F),
                                   read_npy(in_repository("tests/data/rtc/defaults/actions.npy")).floats()));
}

TEST_F(Continued, AQueueThrowsWhatItsPolicyThrew) {
  ActionQueue queue(policy);
  ASSERT_TRUE(queue.next(observation));
  const auto go_blind = [&] {
    for (;;) queue.next({.prompt = "", .state = observation.state});
  };
  EXPECT_THAT(go_blind, refuses("\"images\" is missing or empty"));
}

}  // namespace
}  // namespace sinew::testing
