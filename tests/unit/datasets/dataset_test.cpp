#include "data/dataset.h"

#include <gmock/gmock.h>

#include "data/mixture.h"
#include "data/order.h"
#include "data/prefetcher.h"
#include "formats/safetensors.h"
#include "support/files.h"
#include "train/history.h"

namespace sinew::data {
namespace {

using ::testing::ElementsAreArray;

std::vector<float> every_fifth_pixel(const Image& image) {
  std::vector<float> levels;
  for (Index y = 0; y < image.height; y += 5) {
    for (Index x = 0; x < image.width; x += 5) {
      std::copy_n(&image.rgb[3 * (y * image.width + x)], 3, std::back_inserter(levels));
    }
  }
  return levels;
}

class LeRobotsDataset : public ::testing::TestWithParam<const char*> {};

TEST_P(LeRobotsDataset, GivesWhatItsReaderGives) {
  const Path all = testing::in_repository("tests/data/datasets");
  const TensorMap expected = read_safetensors(all / fmt::format("{}.safetensors", GetParam()));
  const std::vector<std::string> prompts = Json::read(all / "prompts.json").strings();
  const Catalog catalog(all / GetParam());
  const Dataset dataset(catalog, select(catalog, {}), {});
  for (const Finding& finding : dataset.findings().listed) ADD_FAILURE() << finding.message;
  const Index frames = dataset.frames().count();
  ASSERT_EQ(frames, std::ssize(prompts));

  // Read two shuffled epochs, on threads that share the open files.
  Prefetcher<Observation> observations(
      [&](Index at, Decoder& decoder) { return dataset.observation(shuffled(at, frames, 1), decoder); }, 2 * frames, 3,
      4);
  for (Index at = 0; at < 2 * frames; ++at) {
    const Index frame = shuffled(at, frames, 1);
    SCOPED_TRACE(dataset.name_of(frame));
    const Observation observation = observations.next();
    EXPECT_EQ(observation.prompt, prompts[frame]);
    EXPECT_EQ(observation.state, expected.at("state")[frame].floats());
    ASSERT_EQ(observation.images.size(), expected.size() - 2);
    for (const auto& [camera, image] : observation.images) {
      ASSERT_EQ(every_fifth_pixel(image), expected.at(camera)[frame].floats()) << camera;
    }
    const Tensor chunk = expected.at("actions")[frame];
    const Chunk actions = dataset.actions(frame, chunk.dims()[0]);
    for (Index step = 0; step < chunk.dims()[0]; ++step) {
      EXPECT_THAT(actions[step], ElementsAreArray(chunk[step].floats()));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Fixtures, LeRobotsDataset,
                         ::testing::Values("v2.1-av1", "v2.1-images", "v3.0-av1", "v3.0-images", "v3.0-h264-many-files",
                                           "v3.0-hevc", "v3.0-h264-long-groups", "v3.0-hevc-long-groups"));

TEST(LeRobotsDatasetMixture, GivesEachDatasetItsShareAndEachOfItsFramesEqually) {
  const Catalog whole(testing::in_repository("tests/data/datasets/v3.0-images"));
  Mixture mixture;
  for (const auto& [episodes, weight] : {std::pair("1", 3.0), {"0,2", 1.0}}) {
    Catalog part = whole;
    keep_chosen_episodes(part, {.episodes = episodes});
    mixture.add(part, select(part, {}), weight, {});
  }
  std::vector<int> uses(mixture.frames());
  constexpr Index kEpochs = 44;
  for (Index at = 0; at < kEpochs * mixture.frames(); ++at) ++uses.at(mixture.frame_at(at, 5));
  // Of an epoch's 26 places, 19 are the nearest to three quarters.
  EXPECT_THAT(std::span(uses).first(4), ::testing::Each(kEpochs * 19 / 4));
  EXPECT_THAT(std::span(uses).subspan(4), ::testing::Each(kEpochs * 7 / 22));
}

TEST(History, KeepsTheMeanOfEachStretchAsItThins) {
  constexpr Index kSteps = 5003;
  train::History history;
  for (Index step = 1; step <= kSteps; ++step) history.add(step, {{"step", static_cast<double>(step)}});
  const train::Curve curve = train::History(Json::parse(history.encode(), "history.json")).curves.at("step");
  EXPECT_LE(curve.size(), 1000);
  Index next = 1;
  for (const train::Stretch& stretch : curve) {
    ASSERT_EQ(std::exchange(next, stretch.last_step + 1), stretch.first_step);
    ASSERT_NEAR(stretch.mean, static_cast<double>(stretch.first_step + stretch.last_step) / 2, 1e-6);
  }
  EXPECT_EQ(next, kSteps + 1);
}

TEST(Prefetcher, ThrowsAFailureInItsTurn) {
  Prefetcher<Index> numbers([](Index number, Decoder&) { return number == 5 ? throw Error("five") : number; }, 100, 4,
                            8);
  for (Index number = 0; number < 5; ++number) EXPECT_EQ(numbers.next(), number);
  EXPECT_THROW(numbers.next(), Error);
  EXPECT_EQ(numbers.next(), 6);
}

TEST(Episodes, AreListedAsRanges) { EXPECT_EQ(as_ranges({0, 1, 2, 5, 7, 8}), "0-2,5,7-8"); }

}  // namespace
}  // namespace sinew::data
