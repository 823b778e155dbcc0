#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "data/augment.h"
#include "data/order.h"
#include "data/summary.h"

namespace sinew::data {
namespace {

using ::testing::FloatNear;
using ::testing::Pointwise;

std::vector<Index> epoch_of(Index frames, Index epoch, std::uint64_t seed) {
  std::vector<Index> order(frames);
  for (Index i = 0; i < frames; ++i) order[i] = shuffled(epoch * frames + i, frames, seed);
  return order;
}

TEST(Shuffling, HasEachFrameOnceAnEpoch) {
  for (const Index frames : {1, 2, 3, 16, 17, 255, 1000, 4097}) {
    std::vector<Index> all(frames);
    std::iota(all.begin(), all.end(), 0);
    std::vector<Index> order = epoch_of(frames, 3, 7);
    if (frames > 3) {
      EXPECT_THAT(order,
                  ::testing::AllOf(::testing::Ne(epoch_of(frames, 4, 7)), ::testing::Ne(epoch_of(frames, 3, 8))));
    }
    std::ranges::sort(order);
    EXPECT_EQ(order, all);
  }
}

TEST(Shuffling, LeavesNoTraceOfTheOrder) {
  constexpr Index kFrames = 30'000;
  const std::vector<Index> order = epoch_of(kFrames, 0, 0);
  double from_neighbour = 0;
  double from_home = 0;
  for (Index i = 1; i < kFrames; ++i) {
    from_neighbour += static_cast<double>(std::abs(order[i] - order[i - 1])) / kFrames / kFrames;
    from_home += static_cast<double>(std::abs(order[i] - i)) / kFrames / kFrames;
  }
  // Two uniform random numbers are on average a third of their range apart.
  EXPECT_NEAR(from_neighbour, 1.0 / 3, 0.01);
  EXPECT_NEAR(from_home, 1.0 / 3, 0.01);
}

TEST(Summary, IsThatOfTheSortedValues) {
  for (const Index count : {1, 2, 7, 101, 3000}) {
    std::mt19937 random(count);
    std::vector<std::array<float, 4>> rows(count);
    for (auto& row : rows) {
      const float normal = std::normal_distribution<float>()(random);
      row = {normal, std::round(normal), 1000 + normal * 1e-3F, std::sinh(10 * normal)};
    }
    const Summary summary = summarize(4, [&](const RowVisitor& visit) { std::ranges::for_each(rows, visit); });
    for (Index dim = 0; dim < 4; ++dim) {
      std::vector<double> sorted(count);
      std::ranges::transform(rows, sorted.begin(), [&](const auto& row) { return row[dim]; });
      std::ranges::sort(sorted);
      for (const auto& [name, percent] :
           {std::pair("min", 0), {"q01", 1}, {"q10", 10}, {"q50", 50}, {"q90", 90}, {"q99", 99}, {"max", 100}}) {
        const auto [below, hundredths] = std::ldiv(percent * (count - 1), 100);
        const double step = sorted[std::min(below + 1, count - 1)] - sorted[below];
        EXPECT_FLOAT_EQ(summary.at(name)[dim],
                        static_cast<float>(sorted[below] + step * static_cast<double>(hundredths) / 100))
            << name;
      }
      const double mean = std::accumulate(sorted.begin(), sorted.end(), 0.0) / static_cast<double>(count);
      double variance = 0;
      for (const double value : sorted) variance += (value - mean) * (value - mean) / static_cast<double>(count);
      EXPECT_FLOAT_EQ(summary.at("mean")[dim], static_cast<float>(mean));
      EXPECT_FLOAT_EQ(summary.at("std")[dim], static_cast<float>(std::sqrt(variance)));
    }
  }
}

/// Each channel is a linear gradient, which bilinear sampling reproduces exactly.
std::vector<float> ramps(Index side, const std::function<std::pair<double, double>(double x, double y)>& source) {
  std::vector<float> image;
  for (int channel = 0; channel < 3; ++channel) {
    for (Index at = 0; at < side * side; ++at) {
      const auto [row, column] = std::ldiv(at, side);
      const auto [x, y] = source(static_cast<double>(column), static_cast<double>(row));
      image.push_back(static_cast<float>((channel * x - y) / 100));
    }
  }
  return image;
}

TEST(Augmentation, CropsAndTurns) {
  const std::vector<float> original = ramps(20, [](double x, double y) { return std::pair(x, y); });
  std::vector<float> image = original;
  augment(image, {20, 20}, {.crop = {20, 20}, .degrees = 90});
  EXPECT_THAT(image, Pointwise(FloatNear(1e-5), ramps(20, [](double x, double y) { return std::pair(19 - y, x); })));
  augment(image = original, {20, 20}, {.crop = {10, 10}, .left = 3, .top = 7});
  const auto within = [](double at) { return std::clamp(at / 2 - 0.25, 0.0, 9.0); };
  EXPECT_THAT(image, Pointwise(FloatNear(1e-5),
                               ramps(20, [&](double x, double y) { return std::pair(3 + within(x), 7 + within(y)); })));
  augment(image = original, {20, 20}, {.crop = {20, 20}, .degrees = 30});
  EXPECT_EQ(image[0], -1);
}

TEST(Augmentation, Tints) {
  // On a scale of 0 to 1, the pixel is (0.2, 0.4, 0.9). Brightness makes it (0.1, 0.2, 0.45), and contrast about the
  // mean 0.25 makes it (0.025, 0.175, 0.55). Saturation then scales it about the same mean.
  std::vector<float> pixel = {-0.6F, -0.2F, 0.8F};
  augment(pixel, {1, 1}, {.crop = {1, 1}, .brightness = 0.5, .contrast = 1.5, .saturation = 2});
  EXPECT_THAT(pixel, Pointwise(FloatNear(1e-6), {-1.0F, -0.8F, 0.7F}));
  // The same pixel under another normalisation must get the same colour.
  pixel = {0.1F, 0.4F, 1.8F};
  augment(pixel, {1, 1}, {.crop = {1, 1}, .brightness = 0.5, .contrast = 1.5, .saturation = 2},
          {.centre = {25.5F, 0, 0}, .spread = {255, 255, 127.5F}});
  EXPECT_THAT(pixel, Pointwise(FloatNear(1e-6), {-0.1F, 0.1F, 1.7F}));
}

TEST(Augmentation, IsDrawnFromOpenpisRanges) {
  std::vector<Augmentation> all(2000);
  for (std::size_t seed = 0; seed < all.size(); ++seed) all[seed] = draw_augmentation(seed, {224, 100}, false);
  const auto expect_range = [&](auto member, double lowest, double highest) {
    const auto [least, most] = std::ranges::minmax(all, {}, member);
    EXPECT_NEAR(least.*member, lowest, (highest - lowest) / 100);
    EXPECT_NEAR(most.*member, highest, (highest - lowest) / 100);
  };
  EXPECT_EQ(all[0].crop, (Size{212, 95}));
  expect_range(&Augmentation::top, 0, 5);
  expect_range(&Augmentation::left, 0, 12);
  expect_range(&Augmentation::degrees, -5, 5);
  expect_range(&Augmentation::brightness, 0.7, 1.3);
  expect_range(&Augmentation::contrast, 0.6, 1.4);
  expect_range(&Augmentation::saturation, 0.5, 1.5);
  const Augmentation wrist = draw_augmentation(1, {224, 100}, true);
  EXPECT_EQ(std::pair(wrist.crop, wrist.degrees), std::pair(Size{224, 100}, 0.0));
}

}  // namespace
}  // namespace sinew::data
