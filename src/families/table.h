#pragma once

#include "families/family.h"

namespace sinew {

std::span<const Family> families();

/// Refuses a model that no family has, and lists the ones that Sinew runs.
const Family& family_of(const Layout& layout);

/// Returns the family that can be trained from this bare backbone, or null.
const Family* family_of_backbone(const Json& config);

}  // namespace sinew
