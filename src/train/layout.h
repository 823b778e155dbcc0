// A run's output folder has LeRobot's layout.
#pragma once

#include <vector>

#include "base/file.h"

namespace sinew::train {

constexpr const char* kPolicyFolder = "pretrained_model";
constexpr const char* kStateFolder = "training_state";
/// A step's folder has this and its number as its name until it is whole.
constexpr const char* kUnfinished = "unfinished-";

inline Path step_folder(const Path& output, Index step) { return output / "checkpoints" / fmt::format("{:06}", step); }

/// Returns the steps that have a checkpoint, in ascending order.
inline std::vector<Index> saved_steps(const Path& output) {
  std::vector<Index> steps;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(output / "checkpoints", error)) {
    const std::string name = entry.path().filename();
    if (name.size() > 18 || name.find_first_not_of("0123456789") != std::string::npos) continue;
    const Path step = step_folder(output, std::stol(name));
    const bool holds_step = is_file(step / kPolicyFolder / "model.safetensors") || is_folder(step / kStateFolder);
    if (step.filename() == name && holds_step) steps.push_back(std::stol(name));
  }
  std::ranges::sort(steps);
  return steps;
}

}  // namespace sinew::train
