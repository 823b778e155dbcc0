#pragma once

#include <string>
#include <string_view>

#include "sinew/policy.h"

namespace sinew::cli {

/// An SVG with a panel for each action dimension, since their units differ.
std::string plot_chunk(const Actions& actions, std::string_view prompt);

}  // namespace sinew::cli
