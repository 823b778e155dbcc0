// Snapshots of set-ups. python/sinew/_porting/snapshot.py writes them.
#pragma once

#include "inspect/tables.h"

namespace sinew {

/// For each part of two snapshots, whether it passes, and what differs.
Report compare_setups(const Path& expected, const Path& actual);

}  // namespace sinew
