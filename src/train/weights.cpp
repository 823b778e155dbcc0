#include "train/weights.h"

#include <bit>

#include "base/digest.h"
#include "base/text.h"
#include "data/order.h"

namespace sinew::train {
namespace {

namespace names = models::pi;
constexpr const char* kExpertHead = "paligemma_with_expert.gemma_expert.lm_head.weight";

bool has(std::string_view name, std::string_view part) { return name.find(part) != std::string_view::npos; }

/// Deferred. `fill` gets zeros.
Tensor made_by(const Dims& dims, std::string description, std::function<void(std::span<float>)> fill) {
  const auto make = [dims, fill = std::move(fill)] {
    const Buffer buffer(count_of(dims) * Index{sizeof(float)});
    fill({reinterpret_cast<float*>(buffer.data()), static_cast<std::size_t>(count_of(dims))});
    return Tensor(DType::f32, dims, buffer);
  };
  return Tensor::deferred(DType::f32, dims, make, [description = std::move(description)] { return description; });
}

Tensor as_bf16(const Tensor& tensor) {
  if (tensor.dtype() == DType::bf16) return tensor;
  const auto make = [tensor] {
    constexpr Index kAtOnce = 4096;
    const Tensor source = tensor.loaded();
    const Buffer buffer(2 * source.count());
    auto* out = reinterpret_cast<std::uint16_t*>(buffer.data());
    std::array<float, kAtOnce> some{};
    for (Index first = 0; first < source.count(); first += kAtOnce) {
      const Index count = std::min(kAtOnce, source.count() - first);
      source.read(first, count, some.data());
      for (Index i = 0; i < count; ++i) *out++ = std::bit_cast<std::uint32_t>(round_to_bf16(some[i])) >> 16;
    }
    source.evict();
    return Tensor(DType::bf16, source.dims(), buffer);
  };
  return Tensor::deferred(DType::bf16, tensor.dims(), make, [tensor] { return "bf16 " + tensor.fingerprint(); });
}

Tensor whole_table(const Tensor& table, const Tensor& rows, const std::vector<std::int32_t>& tokens) {
  return made_by(table.dims(), "trained table", [=](std::span<float> all) {
    const Index width = table.dims()[1];
    float decay = 0;
    rows.read(std::ssize(tokens) * width, 1, &decay);
    table.loaded().read(0, table.count(), all.data());
    table.evict();
    for (float& value : all) value *= decay;
    for (Index i = 0; i < std::ssize(tokens); ++i) rows.read(i * width, width, &all[tokens[i] * width]);
  });
}

/// What LeRobot casts, if its config says bfloat16.
bool is_cast(const std::string& name) {
  return name.starts_with("paligemma_with_expert.") && !name.starts_with(names::kVision) &&
         !name.starts_with(names::kProjector) && !has(name, "norm.");
}

}  // namespace

Tensor random_tensor(const Dims& dims, double deviation, std::uint64_t seed, const std::string& name) {
  const std::uint64_t own = data::mix(seed, crc32c(name));
  return made_by(dims, fmt::format("random {} {}", own, deviation), [=](std::span<float> values) {
    const double most = std::sqrt(3.0) * deviation;
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = static_cast<float>((static_cast<double>(data::mix(own, i) >> 11) * 0x1p-52 - 1) * most);
    }
  });
}

Tensor filled_tensor(const Dims& dims, float value) {
  return made_by(dims, fmt::format("all {}", value),
                 [value](std::span<float> values) { std::ranges::fill(values, value); });
}

void randomize(models::Weights& weights, std::uint64_t seed) {
  for (const auto& [name, entry] : weights.entries()) {
    const Dims dims = entry.tensor.dims();
    if (dims.empty() || entry.tensor.count() == 0) continue;
    // Gemma's norms add 1 to their weights. An adaptive one starts with its gate shut.
    if (dims.size() == 1 || has(name, "norm.dense.")) {
      const bool is_scale = name.starts_with(names::kVision) && name.ends_with(".weight");
      weights.replace(name, filled_tensor(dims, is_scale ? 1 : 0));
    } else {
      const Index inputs = count_of(dims) / dims[0];
      weights.replace(name, random_tensor(dims, 1 / std::sqrt(static_cast<double>(inputs)), seed, name));
    }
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

TensorMap policy_weights(const pi::Base& base, const TensorMap& trained, const std::vector<std::int32_t>& tokens,
                         double lora_scale) {
  TensorMap all;
  const auto add = [&](const std::string& name, const Tensor& tensor) {
    const std::string stored = replace_all(name, names::kVision, fmt::format("{}.vision_model", names::kVision));
    all["model." + stored] = base.config.round_rope_frequencies && is_cast(name) ? as_bf16(tensor) : tensor;
  };
  const auto& entries = base.weights.entries();
  for (const auto& [name, entry] : entries) {
    const bool is_left_over = has(name, "normalize_") || name == pi::kTextHead ||
                              (base.config.version == pi::Version::pi05 && name.starts_with("state_proj."));
    if (is_left_over) continue;
    Tensor tensor = entry.tensor;
    const std::string layer = name.substr(0, name.rfind(".weight"));
    if (const auto own = trained.find(name); own != trained.end()) {
      tensor = name == pi::kTable ? whole_table(tensor, own->second, tokens) : own->second.reshaped(tensor.dims());
    } else if (const auto up = trained.find(layer + std::string(kLoraUp)); up != trained.end()) {
      tensor = pi::add_product(tensor, up->second, trained.at(layer + std::string(kLoraDown)),
                               static_cast<float>(lora_scale));
    }
    // LeRobot overwrites the table with the text head, so it is stored as that.
    add(name == pi::kTable ? pi::kTextHead : name, tensor);
  }
  // LeRobot insists on it, though nothing uses it.
  if (!entries.contains(kExpertHead)) {
    const Index width = entries.at("action_in_proj.weight").tensor.dims()[0];
    add(kExpertHead, as_bf16(filled_tensor({entries.at(pi::kTable).tensor.dims()[0], width}, 0)));
  }
  return all;
}

}  // namespace sinew::train
