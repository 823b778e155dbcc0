#pragma once

#include "base/error.h"

namespace sinew {

/// Returns the path of the library or executable that contains this code.
Path own_binary();

/// Returns the folder above `own_binary` that contains `share/sinew`. That folder holds the source files that Sinew
/// needs at run time, under their paths in the source tree.
Path installation_root();

inline Path installed_file(const Path& in_source_tree) { return installation_root() / "share/sinew" / in_source_tree; }

/// Returns the folder in which programs keep the user's caches.
Path user_cache_folder();

}  // namespace sinew
