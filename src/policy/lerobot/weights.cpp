#include "base/text.h"
#include "formats/safetensors.h"
#include "policy/lerobot/lerobot.h"

namespace sinew::lerobot {
namespace {

namespace pi = models::pi;

/// The same module has had several names over the versions of LeRobot and transformers.
std::string canonical_name(std::string name, pi::Version version) {
  const auto rename = [&](std::string_view from, std::string_view to) {
    if (name.starts_with(from)) name.replace(0, from.size(), to);
  };
  rename("model.", "");
  rename(fmt::format("{}.vision_model", pi::kVision), pi::kVision);
  if (version == pi::Version::pi05) rename("action_time_mlp_", "time_mlp_");
  if (version == pi::Version::pi0) rename("time_mlp_", "action_time_mlp_");
  return name;
}

void add_tensors(const Path& file, const TensorMap& tensors, pi::Version version, models::Weights& weights) {
  for (const auto& [name, tensor] : tensors) {
    // Conversions from openpi, whose names lack "model.", may leave π0's state layer in a π0.5. LeRobot skips it.
    const bool leftover = version == pi::Version::pi05 && name.starts_with("state_proj.");
    weights.add(canonical_name(name, version), {tensor, file, name, leftover});
  }
}

models::Weights read_shards(CheckpointFiles& files, const Path& index, pi::Version version) {
  std::map<std::string, TensorMap> shards;
  models::Weights weights(index);
  for (const auto& [name, shard] : Json::read(index)["weight_map"].members()) {
    if (!shards.contains(shard.string())) {
      const Path file = files.require(shard.string(), "is a shard that model.safetensors.index.json lists");
      add_tensors(file, shards[shard.string()] = read_safetensors(file), version, weights);
    }
    if (!shards[shard.string()].contains(name)) {
      fail_in(files.folder() / shard.string(), "tensor {:?} is missing, though the index lists it here", name);
    }
  }
  return weights;
}

models::Weights read_files(CheckpointFiles& files, pi::Version version) {
  constexpr const char* kSingle = "model.safetensors";
  if (!files.find(kSingle)) {
    if (const auto index = files.find("model.safetensors.index.json")) return read_shards(files, *index, version);
  }
  const Path file = files.require(kSingle, "holds the weights");
  models::Weights weights(file);
  add_tensors(file, read_safetensors(file), version, weights);
  return weights;
}

}  // namespace

models::Weights read_weights(CheckpointFiles& files, pi::Version version) {
  models::Weights weights = read_files(files, version);
  // The embedding table is tied to the text head, and many checkpoints hold it under that name alone.
  const std::string table = fmt::format("{}.embed_tokens.weight", pi::kLanguage);
  const std::string head = fmt::format("{}.lm_head.weight", pi::kPaliGemma);
  if (!weights.contains(table) && weights.contains(head)) weights.add(table, weights.entries().at(head));
  return weights;
}

}  // namespace sinew::lerobot
