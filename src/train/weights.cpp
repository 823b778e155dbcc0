#include "train/weights.h"

#include "base/digest.h"
#include "checkpoints/deferred.h"

namespace sinew::train {
namespace {

Tensor whole_table(const Tensor& table, const Tensor& rows, const std::vector<std::int32_t>& tokens) {
  return computed_tensor(table.dims(), "trained table", [=](std::span<float> all) {
    const Index width = table.dims()[1];
    float decay = 0;
    rows.read(std::ssize(tokens) * width, 1, &decay);
    table.loaded().read(0, table.count(), all.data());
    table.evict();
    for (float& value : all) value *= decay;
    for (Index i = 0; i < std::ssize(tokens); ++i) rows.read(i * width, width, &all[tokens[i] * width]);
  });
}

void put_back(const models::Weights::Origin& origin, const Tensor& trained, Tensor& source) {
  source = computed_tensor(source.dims(), "with trained parts", [=, before = source](std::span<float> values) {
    before.loaded().read(0, before.count(), values.data());
    before.evict();
    origin.put_back(trained.floats(), values);
  });
}

}  // namespace

Tensor random_tensor(const Dims& dims, double deviation, std::uint64_t seed, const std::string& name) {
  const std::uint64_t own = split_mix(seed, crc32c(name));
  return computed_tensor(dims, fmt::format("random {} {}", own, deviation), [=](std::span<float> values) {
    const double most = std::sqrt(3.0) * deviation;
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = static_cast<float>((2 * as_uniform(split_mix(own, i)) - 1) * most);
    }
  });
}

void randomize(Trainable& trainable, std::uint64_t seed) {
  models::Weights& weights = trainable.base.weights;
  for (const auto& [name, entry] : weights.entries()) {
    const Dims dims = entry.tensor.dims();
    if (dims.empty() || entry.tensor.count() == 0) continue;
    const std::optional<float> constant = trainable.initial_value(name, dims);
    const Index inputs = trainable.fan_in(name, dims);
    weights.replace(name, constant ? filled_tensor(dims, *constant)
                                   : random_tensor(dims, 1 / std::sqrt(static_cast<double>(inputs)), seed, name));
  }
}

void start_fresh_weights(TrainingBase& base) {
  for (const auto& [name, deviation] : base.fresh_weights) {
    base.weights.replace(name, random_tensor(base.weights.entries().at(name).tensor.dims(), deviation, 0, name));
  }
}

Tensor rows_in_use(const Tensor& table, const std::vector<std::int32_t>& tokens) {
  const Index width = table.dims()[1];
  const Tensor source = table.loaded();
  std::vector<float> rows((tokens.size() + 1) * width, 1);
  for (Index i = 0; i < std::ssize(tokens); ++i) source.read(tokens[i] * width, width, &rows[i * width]);
  source.evict();
  return {{std::ssize(tokens) + 1, width}, rows};
}

TensorMap policy_weights(const Trainable& trainable, const TensorMap& trained, const std::vector<std::int32_t>& tokens,
                         double lora_scale) {
  TensorMap all;
  for (const auto& [name, entry] : trainable.base.weights.entries()) {
    if (entry.origin) continue;
    Tensor& tensor = all[name] = entry.tensor;
    const std::string layer = name.substr(0, name.rfind(".weight"));
    if (const auto own = trained.find(name); own != trained.end()) {
      tensor = name == trainable.base.token_embeddings ? whole_table(tensor, own->second, tokens)
                                                       : own->second.reshaped(tensor.dims());
    } else if (const auto up = trained.find(layer + std::string(kLoraUp)); up != trained.end()) {
      tensor =
          merge_lora(tensor, up->second, trained.at(layer + std::string(kLoraDown)), static_cast<float>(lora_scale));
    }
  }
  for (const auto& [name, entry] : trainable.base.weights.entries()) {
    if (entry.origin && trained.contains(name)) put_back(*entry.origin, trained.at(name), all.at(entry.origin->source));
  }
  return trainable.stored_weights(all);
}

}  // namespace sinew::train
