// Finds a dataset by its folder or its Hugging Face id.
#pragma once

#include "base/reporter.h"
#include "data/selection.h"

namespace sinew::data {

/// Returns the catalog of the chosen episodes. For a hub id, it downloads only those episodes' files.
Catalog open_catalog(const std::string& name, const Choices& choices, const Reporter& reporter);

}  // namespace sinew::data
