#include "backends/torch/module/trial.h"

#include <random>

namespace sinew::aten {
namespace {

/// Returns the number of rows in the smallest table that these ids index.
Index bound_of(const Net& net, graph::ValueId ids, const graph::Counts& counts) {
  Index bound = std::numeric_limits<std::int32_t>::max();
  for (const graph::Node& node : net.nodes) {
    if (node.as<graph::op::Gather>() == nullptr || node.inputs[1] != ids) continue;
    bound = std::min(bound, net.values[node.inputs[0]].shape.rows.at(counts));
  }
  return bound;
}

/// If `size` is an image's size, returns a height and a width that fill the image's rows.
std::optional<std::vector<std::int32_t>> image_size_of(const Net& net, graph::ValueId size,
                                                       const graph::Counts& counts) {
  for (const graph::Node& node : net.nodes) {
    const auto* unfold = node.as<graph::op::Unfold>();
    const auto* convolution = node.as<graph::op::Convolution>();
    if ((unfold == nullptr && convolution == nullptr) || node.inputs[unfold != nullptr ? 1 : 3] != size) continue;
    const graph::Sliding& window = unfold != nullptr ? unfold->window : convolution->window;
    const Index pixels = net.values[node.inputs[0]].shape.rows.at(counts) * window.scale * window.scale;
    return {{static_cast<std::int32_t>(window.alignment), static_cast<std::int32_t>(pixels / window.alignment)}};
  }
  return std::nullopt;
}

}  // namespace

Trial::Trial(const Program& program, const Bucket& bucket, ModelGraph part) {
  // The first sample is nearly full, because kernels that skip the padding would otherwise win every timing.
  const auto fewer = [](graph::Counts counts, Index i) {
    for (Index& count : counts) count = i == 0 ? count - std::min(count / 4, Index{8}) : ceil_div(count, 3);
    return counts;
  };
  for (Index i = 0; i < std::min<Index>(bucket.batch, 2); ++i) {
    Sample& sample = call_.samples.emplace_back();
    if (part == ModelGraph::main) sample.feed = feed_of(program.main, fewer(bucket.counts, i), program.features);
    for (Index slot = 0; slot < std::min(bucket.cameras, kImages); ++slot) {
      const graph::Counts counts = fewer(bucket.vision_counts, slot);
      sample.views.push_back({.feed = feed_of(program.vision, counts, {program.vision.inputs[0]}), .slot = slot});
    }
  }
}

InputPointers Trial::feed_of(const Net& net, graph::Counts counts, const std::vector<graph::ValueId>& left_out) {
  std::minstd_rand random(numbers_.size() + 1);
  InputPointers feed{counts};
  for (const graph::ValueId id : net.inputs) {
    const graph::Shape& shape = net.values[id].shape;
    const auto add = [&](auto& kept, auto distribution) {
      auto& values = kept.emplace_back(std::ranges::count(left_out, id) > 0 ? 0 : shape.rows.at(counts) * shape.cols);
      for (auto& value : values) value = distribution(random);
      feed.inputs.push_back(values.data());
    };
    if (const auto size = image_size_of(net, id, counts)) {
      feed.inputs.push_back(ids_.emplace_back(*size).data());
    } else if (shape.dtype == DType::i32) {
      add(ids_,
          std::uniform_int_distribution<std::int32_t>(0, static_cast<std::int32_t>(bound_of(net, id, counts) - 1)));
    } else {
      add(numbers_, std::uniform_real_distribution<float>(-1, 1));
    }
  }
  return feed;
}

}  // namespace sinew::aten
