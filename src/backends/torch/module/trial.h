#pragma once

#include <list>

#include "backends/torch/program.h"

namespace sinew::aten {

/// A call with random inputs. It leaves part of its bucket as padding, so that a wrong mask changes the results.
class Trial {
 public:
  /// A trial has at most this many different images. They are the first patches, and their features fill the first
  /// slots.
  static constexpr Index kImages = 2;

  /// `part` tells whether the bucket is one of the main net's or an image bucket.
  Trial(const Program& program, const Bucket& bucket, ModelGraph part);

  const Call& call() const { return call_; }

 private:
  InputPointers feed_of(const Net& net, graph::Counts counts, const std::vector<graph::ValueId>& left_out);

  std::list<std::vector<float>> numbers_;
  std::list<std::vector<std::int32_t>> ids_;
  Call call_;
};

}  // namespace sinew::aten
