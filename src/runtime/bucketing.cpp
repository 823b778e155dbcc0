#include "runtime/bucketing.h"

#include <set>

#include "base/text.h"

namespace sinew {
namespace {

constexpr Index kPromptSteps[] = {32, 64, 96, 128, 256, 512, 1024};
constexpr Index kBatchSteps[] = {1, 2, 4, 8, 16, 32};

/// Tests set `SINEW_TEST_BATCH` to get a server's buckets, and `SINEW_TEST_BUCKET` to N to run a call in the Nth bucket
/// that holds it, counted from 0.
Index test_setting(const char* name) {
  const std::string number = environment(name);
  return number.empty() ? 0 : std::stol(number);
}

std::set<Index> steps_up_to(std::span<const Index> steps, Index limit) {
  std::set<Index> chosen = {limit};
  for (const Index step : steps) chosen.insert(std::min(step, limit));
  return chosen;
}

/// Replaces each bucket by one for each size that this variable is padded to.
std::vector<Bucket> split_by_variable(const std::vector<Bucket>& buckets, const RunnerSpec& spec, std::size_t index) {
  const LengthVariable variable = spec.model.variables[index];
  const std::span<const Index> steps =
      variable == LengthVariable::prompt_tokens ? std::span<const Index>(kPromptSteps) : spec.usual_image_counts;
  const Index images = variable == LengthVariable::all_image_tokens ? spec.model.cameras : 1;
  std::vector<Bucket> split;
  for (Bucket bucket : buckets) {
    for (const Index size : steps_up_to(steps, spec.model.graph.limits[index] / images)) {
      bucket.counts[index] = size * images;
      if (variable == LengthVariable::cameras) bucket.cameras = size;
      if (variable == LengthVariable::image_tokens || variable == LengthVariable::all_image_tokens) {
        bucket.vision_counts[0] = size;
        bucket.is_rare = spec.model.vision.has_generous_limits && std::ranges::count(steps, size) == 0;
      }
      split.push_back(bucket);
    }
  }
  return split;
}

}  // namespace

std::vector<Bucket> buckets_for(const RunnerSpec& spec) {
  std::vector<Bucket> buckets;
  for (const Index batch :
       steps_up_to(kBatchSteps, std::max<Index>(spec.max_batch, test_setting("SINEW_TEST_BATCH")))) {
    buckets.push_back({.batch = batch, .cameras = spec.model.cameras});
  }
  for (std::size_t i = 0; i < spec.model.variables.size(); ++i) buckets = split_by_variable(buckets, spec, i);
  return buckets;
}

std::vector<Bucket> image_buckets_for(std::span<const Bucket> buckets) {
  std::set<std::tuple<graph::Counts, Index, bool>> kinds;
  for (const Bucket& bucket : buckets) {
    if (bucket.cameras == 0) continue;
    kinds.emplace(bucket.vision_counts, bucket.images(), bucket.is_rare);
    for (Index changed = 1; changed < bucket.cameras; ++changed) {
      kinds.emplace(bucket.vision_counts, changed, bucket.is_rare);
    }
  }
  std::vector<Bucket> image_buckets;
  for (const auto& [counts, images, is_rare] : kinds) {
    image_buckets.push_back({.cameras = images, .vision_counts = counts, .is_rare = is_rare});
  }
  return image_buckets;
}

Index choose_image_bucket(std::span<const Bucket> image_buckets, const Bucket& bucket, Index images) {
  const auto found = std::ranges::find_if(image_buckets, [&](const Bucket& own) {
    return own.vision_counts == bucket.vision_counts && own.images() >= images;
  });
  ensure(found != image_buckets.end(), "a batch's images must fit a bucket");
  return found - image_buckets.begin();
}

Index choose_bucket(std::span<const Bucket> buckets, std::span<const Runner::Call> batch) {
  const auto holds_batch = [&](const Bucket& bucket) {
    return std::ssize(batch) <= bucket.batch && std::ranges::all_of(batch, [&](const Runner::Call& call) {
             const auto fits = [&](const CameraView& view) { return view.feed.counts[0] <= bucket.vision_counts[0]; };
             return std::ranges::equal(call.inputs->feed.counts, bucket.counts, std::less_equal()) &&
                    std::ranges::all_of(call.inputs->views, fits);
           });
  };
  auto found = std::ranges::find_if(buckets, holds_batch);
  ensure(found != buckets.end(), "a batch must fit a bucket");
  for (Index skipped = test_setting("SINEW_TEST_BUCKET"); skipped > 0; --skipped) {
    found = std::find_if(found + 1, buckets.end(), holds_batch);
    if (found == buckets.end()) fail("SINEW_TEST_BUCKET: no further bucket holds this call");
  }
  return found - buckets.begin();
}

}  // namespace sinew
