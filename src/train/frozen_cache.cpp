#include "train/frozen_cache.h"

#include "base/digest.h"
#include "base/scratch.h"

namespace sinew::train {

FrozenCache::FrozenCache(const FrozenCut& cut, const Job& job, const Learner& learner, Index budget)
    : cut_(cut), job_(job), learner_(learner), file_(make_scratch_file()), budget_(budget) {
  const GraphPair& frozen = cut.frozen;
  if (FrozenTower::suits(job, learner)) tower_.emplace(frozen, job);
  program_ =
      learner.device->load_loss(tower_ ? LossSpec{no_vision_, frozen.main, {}, {}, job.reporter}
                                       : LossSpec{frozen.vision, frozen.main, frozen.features, {}, job.reporter});
}

Index FrozenCache::stored_frames() const {
  const std::scoped_lock lock(mutex_);
  return std::ssize(entries_);
}

std::vector<FrozenCache::Result> FrozenCache::allocate(const graph::Counts& counts) const {
  std::vector<Result> results;
  for (const graph::ValueId id : cut_.frozen.main.outputs) {
    const graph::Shape& shape = cut_.frozen.main.shape(id);
    const Dims dims = {shape.rows.at(counts), shape.cols};
    const Buffer buffer(count_of(dims) * size_of(shape.dtype));
    results.push_back({buffer, {shape.dtype, dims, buffer}});
  }
  return results;
}

void FrozenCache::attach(const std::vector<Result>& results, Example& example) const {
  example.has_frozen_results = true;
  for (std::size_t i = 0; i < cut_.results.size(); ++i) example.feed.tensors[cut_.results[i]] = results[i].tensor;
  if (!cut_.results.empty()) return example.images.clear();
  const Index cameras = std::ssize(example.images);
  const Tensor by_camera = results[0].tensor.reshaped({cameras, results[0].tensor.count() / cameras});
  for (Index camera = 0; camera < cameras; ++camera) example.images[camera].patches = by_camera[camera].floats();
}

std::optional<Example> FrozenCache::find(const Draw& draw) const {
  std::unique_lock lock(mutex_);
  const auto found = draw.cache_key ? entries_.find(*draw.cache_key) : entries_.end();
  if (found == entries_.end()) return std::nullopt;
  auto [offset, sizes] = found->second;
  lock.unlock();
  Example example = job_.example_without_images(draw, sizes);
  const std::vector<Result> results = allocate(example.feed.counts);
  for (const auto& [buffer, tensor] : results) {
    file_->read_at(offset, {buffer.data(), static_cast<std::size_t>(tensor.byte_size())});
    offset += tensor.byte_size();
  }
  attach(results, example);
  return example;
}

void FrozenCache::complete(Example& example, bool uses_fused_operators) {
  if (example.has_frozen_results) return;
  // Each frame is computed alone, so that its results do not depend on the batch in which it first came.
  const LossInputs seen = tower_ ? tower_->see(example) : LossInputs();
  program_->stage(std::array<const LossInputs*, 1>{tower_ ? &seen : &example}, uses_fused_operators);
  const std::vector<Result> results = allocate(example.feed.counts);
  std::vector<std::uintptr_t> addresses;
  for (const Result& result : results) addresses.push_back(reinterpret_cast<std::uintptr_t>(result.buffer.data()));
  learner_.ask("compute_frozen", {{"handle", program_->handle()}, {"addresses", addresses}});
  attach(results, example);
  if (example.cache_key) store(*example.cache_key, example.image_sizes, results);
}

void FrozenCache::store(Index key, const std::vector<Size>& image_sizes, const std::vector<Result>& results) {
  std::string bytes;
  for (const auto& [buffer, tensor] : results) bytes += as_chars(buffer.data(), tensor.byte_size());
  // Only this thread changes the entries, so it needs no lock to read them.
  if (entries_.contains(key) || end_ + std::ssize(bytes) > budget_) return;
  try {
    file_->write_at(end_, bytes);
  } catch (const Error& error) {
    budget_ = end_;
    return job_.reporter.warn(fmt::format("the cache of frozen parts takes no more frames: {}", error.what()));
  }
  const std::scoped_lock lock(mutex_);
  entries_[key] = {std::exchange(end_, end_ + std::ssize(bytes)), image_sizes};
}

}  // namespace sinew::train
