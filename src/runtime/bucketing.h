// The fixed shapes in which a device runs a model, and the choice among them for a call.
#pragma once

#include "runtime/bucket.h"
#include "runtime/device.h"

namespace sinew {

/// Returns the buckets from the smallest to the largest, which holds any call.
std::vector<Bucket> buckets_for(const RunnerSpec& spec);
/// Returns the index of the first bucket that holds the batch.
Index choose_bucket(std::span<const Bucket> buckets, std::span<const Runner::Call> batch);

/// Returns the buckets of the vision graph alone. They hold the images of any of `buckets`, or only some of a sample's.
std::vector<Bucket> image_buckets_for(std::span<const Bucket> buckets);
/// Returns the smallest image bucket that holds this many of a bucket's images.
Index choose_image_bucket(std::span<const Bucket> image_buckets, const Bucket& bucket, Index images);

}  // namespace sinew
