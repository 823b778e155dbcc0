#pragma once

#include "base/error.h"

namespace sinew {

/// Loads a module that was built apart, and calls its function `symbol`. That gives a table which starts with the
/// digest of the module's sources. `command` is what builds it.
const void* load_plugin(const Path& file, const char* symbol, std::string_view digest, std::string_view command);

}  // namespace sinew
