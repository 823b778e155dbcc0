#include "checkpoints/lerobot/writer.h"

#include <nlohmann/json.hpp>

#include "checkpoints/lerobot/config.h"
#include "formats/safetensors.h"

namespace sinew::lerobot {
namespace {

using Document = nlohmann::ordered_json;

Document feature(const char* type, const Dims& shape) { return {{"type", type}, {"shape", shape}}; }

std::string statistics_file(const Normalization& n, const Document& config) {
  TensorMap tensors;
  // LeRobot normalises images by ImageNet's statistics, whatever the dataset's are.
  for (const auto& [name, feature] : config["input_features"].items()) {
    if (feature["type"] != "VISUAL" || config["normalization_mapping"]["VISUAL"] == "IDENTITY") continue;
    tensors[name + ".mean"] = {{3, 1, 1}, {0.485F, 0.456F, 0.406F}};
    tensors[name + ".std"] = {{3, 1, 1}, {0.229F, 0.224F, 0.225F}};
  }
  for (const auto& [feature, summary] : {std::pair(kState, &n.state), {kAction, &n.action}}) {
    for (const auto& [name, values] : *summary) {
      tensors[fmt::format("{}.{}", feature, name)] = {{std::ssize(values)}, values};
    }
  }
  return encode_safetensors(tensors);
}

/// Writes a pipeline's steps, and a file of statistics for each step that has them.
class PipelineWriter {
 public:
  PipelineWriter(std::string name, Files& files) : name_(std::move(name)), files_(files) {}

  void add(const char* step, Document options = Document::object()) {
    steps_.push_back({{"registry_name", step}, {"config", std::move(options)}});
    files_[name_ + ".json"] = Document{{"name", name_}, {"steps", steps_}}.dump(2) + '\n';
  }

  void add_normalizing(const char* step, const Document& features, const Document& config, const Normalization& n) {
    const std::string file = fmt::format("{}_step_{}_{}.safetensors", name_, steps_.size(), step);
    add(step, {{"eps", 1e-8}, {"features", features}, {"norm_map", config["normalization_mapping"]}});
    steps_.back()["state_file"] = file;
    files_[file] = statistics_file(n, config);
  }

 private:
  std::string name_;
  Files& files_;
  Document steps_;
};

}  // namespace

std::string camera_name(const std::string& in_dataset) {
  return in_dataset.starts_with("observation.") ? in_dataset : "observation.images." + in_dataset;
}

Document start_config(std::string_view type, const TrainingData& data) {
  Document inputs;
  for (const auto& [camera, shape] : data.cameras) inputs[camera_name(camera)] = feature("VISUAL", shape);
  inputs[kState] = feature("STATE", {data.state_dim});
  return {{"type", type},
          {"n_obs_steps", 1},
          {"input_features", inputs},
          {"output_features", {{kAction, feature("ACTION", {data.action_dim})}}},
          {"device", data.device},
          {"push_to_hub", false}};
}

Files policy_files(const Document& config, const TrainingData& data, const std::optional<PromptSteps>& prompt) {
  const Normalization& normalization = data.normalization;
  Files files = {{"config.json", config.dump(2) + '\n'}};
  Document renames = Document::object();
  for (const auto& [camera, shape] : data.cameras) {
    if (camera_name(camera) != camera) renames[camera] = camera_name(camera);
  }
  Document features = config["input_features"];
  features.update(config["output_features"]);
  PipelineWriter before("policy_preprocessor", files);
  before.add("rename_observations_processor", {{"rename_map", renames}});
  before.add("to_batch_processor");
  if (normalization.is_relative) {
    before.add("delta_actions_processor", {{"enabled", true},
                                           {"exclude_joints", normalization.absolute_joints},
                                           {"action_names", config["action_feature_names"]}});
  }
  before.add_normalizing("normalizer_processor", features, config, normalization);
  if (prompt) {
    files[prompt->tokenizer_file.extension() == ".json" ? "tokenizer.json" : "tokenizer.model"] =
        MappedFile(prompt->tokenizer_file).bytes();
    before.add(prompt->prompt_step.c_str());
    before.add("tokenizer_processor", {{"max_length", prompt->max_tokens},
                                       {"task_key", "task"},
                                       {"padding_side", "right"},
                                       {"padding", "max_length"},
                                       {"truncation", true},
                                       {"tokenizer_name", prompt->tokenizer_name}});
  }
  before.add("device_processor", {{"device", data.device}, {"float_dtype", nullptr}});

  PipelineWriter after("policy_postprocessor", files);
  after.add_normalizing("unnormalizer_processor", config["output_features"], config, normalization);
  if (normalization.is_relative) after.add("absolute_actions_processor", {{"enabled", true}});
  after.add("device_processor", {{"device", "cpu"}, {"float_dtype", nullptr}});
  return files;
}

void write_files(const Path& folder, const Files& files) {
  for (const auto& [name, bytes] : files) {
    make_folder((folder / name).parent_path());
    write_file(folder / name, bytes);
  }
}

}  // namespace sinew::lerobot
