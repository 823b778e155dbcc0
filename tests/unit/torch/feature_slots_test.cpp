#include "backends/torch/feature_slots.h"

#include <gtest/gtest.h>

#include "support/random.h"

namespace sinew::testing {
namespace {

/// Many sessions share a few slots, in batches, and some calls fail. The test keeps track of what a device would hold.
TEST(FeatureSlots, AViewAlwaysFindsItsOwnImage) {
  constexpr int kCameras = 2;
  constexpr int kGarbage = -1;
  Random random(3);
  const std::vector<Image> images = {
      {1, 2, {0, 0, 0, 0, 0, 0}}, {2, 1, {0, 0, 0, 0, 0, 0}}, {1, 2, {0, 0, 0, 0, 0, 1}}};
  aten::FeatureSlots slots(Index{3} * kCameras);
  std::vector<Index> held(slots.count(), kGarbage);
  std::vector<SessionCache> sessions(5);
  sessions[0].is_scratch = true;
  Index reused = 0;
  for (int round = 0; round < 2000; ++round) {
    const Index size = random.between(1, 3);
    const Index first = random.between(0, std::ssize(sessions) - size);
    std::vector<ModelInputs> inputs(size);
    std::vector<Runner::Call> batch;
    std::vector<aten::Sample> samples(size, {.views = std::vector<aten::View>(kCameras)});
    for (Index i = 0; i < size; ++i) {
      for (const char* camera : {"front", "wrist"}) {
        inputs[i].views.push_back({camera, &images[random.between(0, 2)], {.padding = random.one_in(4) ? 1.0F : 0.0F}});
      }
      batch.push_back({&inputs[i], {}, &sessions[first + i]});
    }
    const auto changed = slots.assign(batch, samples);

    const auto for_each_view = [&](const auto& visit) {
      for (Index i = 0; i < size * kCameras; ++i) {
        const CameraView& view = inputs[i / kCameras].views[i % kCameras];
        visit(samples[i / kCameras].views[i % kCameras],
              2 * (view.image - images.data()) + std::lround(view.plan.padding));
      }
    };
    const bool fails = random.one_in(10);
    for_each_view([&](const aten::View& sent, Index content) {
      if (!sent.is_encoded) held.at(sent.slot) = fails ? kGarbage : content;
      reused += sent.is_encoded ? 1 : 0;
    });
    if (fails) continue;
    for_each_view([&](const aten::View& sent, Index content) { ASSERT_EQ(held[sent.slot], content) << round; });
    slots.confirm(changed);
    ASSERT_EQ(sessions[0].reuse.cameras, 0);
  }
  EXPECT_GT(reused, 300);
}

}  // namespace
}  // namespace sinew::testing
