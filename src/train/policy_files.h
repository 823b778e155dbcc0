// All of a LeRobot checkpoint but its weights.
#pragma once

#include "train/normalization.h"

namespace sinew::train {

/// Contents by name.
using Files = std::map<std::string, std::string>;

/// In the form of LeRobot 0.5.1. `device` is the kind that LeRobot is to load it on.
Files policy_files(const pi::Base& base, const data::Dataset& dataset, const Normalization& normalization,
                   const std::string& device);

void write_files(const Path& folder, const Files& files);

}  // namespace sinew::train
