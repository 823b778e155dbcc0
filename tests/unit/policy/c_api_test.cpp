#include "sinew/c_api.h"

#include "formats/npy.h"
#include "sinew/policy.h"
#include "support/files.h"

namespace sinew::testing {
namespace {

using ::testing::HasSubstr;

TEST(CApi, GivesLeRobotsActionsAndSurvivesBadInput) {
  const Path folder = in_repository("examples/self-test/act");
  const std::vector<sinew_option> options = {{"threads", "1"}, {"guards", "refuse"}, {"disabled_passes", "rope"}};
  const std::unique_ptr<sinew_policy, void (*)(sinew_policy*)> policy(
      sinew_policy_load((folder / "checkpoint").c_str(), options.data(), options.size()), sinew_policy_free);
  ASSERT_NE(policy, nullptr) << sinew_last_error();
  const sinew_info& info = *sinew_policy_info(policy.get());
  EXPECT_STREQ(info.model, "act");

  const Observation given = read_observation(folder / "observation.json");
  std::vector<sinew_image> images;
  for (const char* camera : std::span(info.cameras, info.camera_count)) {
    const Image& image = given.images.at(camera);
    images.push_back({camera, image.width, image.height, image.rgb.data()});
  }
  sinew_observation observation{
      .state = given.state.data(), .state_size = 1, .images = images.data(), .image_count = images.size()};
  std::vector<float> actions(Index{info.horizon} * info.action_dim);
  const auto failure = [&](const sinew_observation* seen, std::size_t capacity) {
    return sinew_policy_infer(policy.get(), seen, actions.data(), capacity) == 2 ? sinew_last_error() : "";
  };
  EXPECT_THAT(failure(nullptr, actions.size()), HasSubstr("is null"));
  EXPECT_THAT(failure(&observation, 1), HasSubstr("room for 1"));
  EXPECT_THAT(failure(&observation, actions.size()), HasSubstr("expects 5"));
  const std::vector<float> far(given.state.size(), 1e3F);
  observation.state = far.data();
  observation.state_size = far.size();
  EXPECT_THAT(failure(&observation, actions.size()), HasSubstr("far outside"));

  observation.state = given.state.data();
  ASSERT_EQ(sinew_policy_reset(policy.get()), 0);
  ASSERT_EQ(sinew_policy_infer(policy.get(), &observation, actions.data(), actions.size()), 0);
  EXPECT_THAT(actions, ::testing::Pointwise(::testing::FloatNear(2e-4F), read_npy(folder / "actions.npy").floats()));
}

TEST(CApi, NamesABadOption) {
  for (const sinew_option& option :
       std::vector<sinew_option>{{"threads", "many"}, {"many", "1"}, {"precision", "many"}}) {
    EXPECT_EQ(sinew_policy_load("demo", &option, 1), nullptr);
    EXPECT_THAT(sinew_last_error(), HasSubstr("many"));
  }
}

TEST(Alarms, AreCountedAcrossAPolicysSessions) {
  const Path folder = in_repository("examples/self-test/act");
  std::vector<std::string> warnings;
  Policy policy(folder / "checkpoint", {.on_warning = [&](const std::string& text) { warnings.push_back(text); }});
  Observation observation = read_observation(folder / "observation.json");
  std::ranges::fill(observation.images.begin()->second.rgb, 0);
  policy.infer(observation);
  Session(policy).infer(observation);
  EXPECT_EQ(policy.alarms().at("black_camera"), 2);
  EXPECT_THAT(warnings, ::testing::ElementsAre(HasSubstr("is black")));
}

}  // namespace
}  // namespace sinew::testing
