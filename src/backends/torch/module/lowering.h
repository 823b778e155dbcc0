#pragma once

#include "backends/torch/module/operators.h"
#include "backends/torch/module/values.h"

namespace sinew::aten {

/// Writes all nodes of a net whose inputs are defined onto its tape.
///
/// A linear takes and gives the type of its precision, and attention that of its queries. A norm gives the type that
/// its readers take. Where types meet, float32 wins, unless the vendor narrows.
void lower(Values& values, Operators& operators, const Device& device, const Watcher& watcher);

}  // namespace sinew::aten
