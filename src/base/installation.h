#pragma once

#include "base/error.h"

namespace sinew {

/// The library or program that this code is in.
Path own_binary();

/// The folder that holds `share/sinew`, found from there. That has the few files of the source tree that Sinew needs
/// when it runs, under their own paths.
Path installation_root();

inline Path installed_file(const Path& in_source_tree) { return installation_root() / "share/sinew" / in_source_tree; }

}  // namespace sinew
