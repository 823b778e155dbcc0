#include "data/mixture.h"

#include <fmt/ranges.h>

#include <numeric>

#include "data/order.h"

namespace sinew::data {
namespace {

void check_same_robot(const Dataset& first, const Dataset& other, const Reporter& reporter) {
  const Path file = other.catalog().info_file();
  const std::string name = first.catalog().root.string();
  for (const auto member : {&Selection::state, &Selection::action}) {
    const std::vector<Slice>& own = other.selection().*member;
    const std::vector<Slice>& expected = first.selection().*member;
    if (width_of(own) != width_of(expected)) {
      fail_in(file, "{:?} has {} values, but in {} it has {}", key_of(own), width_of(own), name, width_of(expected));
    }
    for (std::size_t i = 0; own.size() == expected.size() && i < own.size(); ++i) {
      if (own[i].count == expected[i].count) continue;
      fail_in(other.catalog().root, "part {} of {:?} has {} values, but in {} it has {}", i + 1, key_of(own),
              own[i].count, name, expected[i].count);
    }
    const auto [labels, others] = std::pair(labels_of(other.catalog(), own), labels_of(first.catalog(), expected));
    if (labels.empty() || others.empty() || labels == others) continue;
    if (std::ranges::is_permutation(labels, others)) {
      fail_in(file, "{:?} has its values in the order {}, but {} has {}", key_of(own), labels, name, others);
    }
    reporter.warn(
        fmt::format("{}: {:?} has the names {}, but {} has {}", file.string(), key_of(own), labels, name, others));
  }
  if (other.catalog().fps != first.catalog().fps) {
    reporter.warn(fmt::format("{}: has {} frames a second, but {} has {}, so the policy will learn both speeds",
                              file.string(), other.catalog().fps, name, first.catalog().fps));
  }
}

}  // namespace

void Mixture::add(Catalog catalog, Selection selection, std::optional<double> weight, const Reporter& reporter) {
  const Dataset& added = datasets_.emplace_back(std::move(catalog), std::move(selection), reporter);
  added.require_sound(reporter, /*can_skip_episodes=*/datasets_.size() == 1);
  check_same_robot(first(), added, reporter);
  std::vector<Index>& starts = episode_starts_.emplace_back(1, 0);
  for (Index place = 0; place < std::ssize(added.catalog().episodes); ++place) {
    const Index length = added.frames().start_of(place + 1) - added.frames().start_of(place);
    starts.push_back(starts.back() + ceil_div(std::max<Index>(0, length - whole_chunk_ + 1), stride_));
  }
  if (starts.back() == 0) {
    std::set<Index> numbers;
    for (const Episode& episode : added.catalog().episodes) numbers.insert(episode.number);
    fail_in(added.catalog().root,
            "each of the episodes {} is shorter than a chunk of {} actions; lower --horizon, or choose others",
            as_ranges(numbers), whole_chunk_);
  }
  starts_.push_back(frames() + starts.back());
  if (weight) weights_.push_back(*weight);
}

std::vector<const Dataset*> Mixture::datasets() const {
  std::vector<const Dataset*> all;
  for (const Dataset& dataset : datasets_) all.push_back(&dataset);
  return all;
}

Index Mixture::episodes() const {
  Index count = 0;
  for (const Dataset& dataset : datasets_) count += std::ssize(dataset.catalog().episodes);
  return count;
}

Mixture::Place Mixture::locate(Index frame) const {
  const Index place = std::ranges::upper_bound(starts_, frame) - starts_.begin() - 1;
  const std::vector<Index>& starts = episode_starts_[place];
  const Index own = frame - starts_[place];
  const Index episode = std::ranges::upper_bound(starts, own) - starts.begin() - 1;
  return {datasets_[place], datasets_[place].frames().start_of(episode) + (own - starts[episode]) * stride_};
}

std::string Mixture::name_of(Index frame) const {
  const auto [dataset, own] = locate(frame);
  return dataset.name_of(own) + (datasets_.size() > 1 ? " of " + dataset.catalog().root.string() : "");
}

Index Mixture::frame_at(Index position, std::optional<std::uint64_t> seed) const {
  const auto ordered = [&](Index at, Index count, std::uint64_t key) {
    return seed ? shuffled(at, count, key) : at % count;
  };
  Index slot = ordered(position, frames(), seed.value_or(0));
  if (weights_.empty()) return slot;
  // Each dataset fills its slots of an epoch from a stream of its own, so that its frames are used equally often.
  const double total = std::reduce(weights_.begin(), weights_.end());
  const auto spare = static_cast<double>(frames() - std::ssize(weights_));
  double sum = 0;
  for (Index i = 0, taken = 0;; ++i) {
    sum += weights_[i];
    const Index end = i + 1 == std::ssize(weights_) ? frames() : i + 1 + std::lround(spare * sum / total);
    const Index slots = end - std::exchange(taken, end);
    if (slot < slots) {
      return starts_[i] +
             ordered(position / frames() * slots + slot, starts_[i + 1] - starts_[i], split_mix(seed.value_or(0), i));
    }
    slot -= slots;
  }
}

}  // namespace sinew::data
