#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/backend.h"

namespace sinew::graph {

/// Merges identical nodes, such as the RoPE tables of every layer and step.
void merge_common_subexpressions(Graph& graph);
/// Drops what no output needs, such as all of the last prefix layer but its keys and values.
void remove_dead_code(Graph& graph);
/// Computes now, on `backend`, what does not depend on any input, such as each step's time conditioning.
void fold_constants(Graph& graph, Backend& backend);

void fuse_attention(Graph& graph);
void fuse_rope(Graph& graph);
void fuse_add_norm(Graph& graph);
/// Fuses the linears that read the same value, such as Q, K and V, or gate and up.
void fuse_sibling_linears(Graph& graph);
/// Fuses an activation, and the multiplication by a gate, into the preceding linear.
void fuse_epilogues(Graph& graph);
void fuse_convolutions(Graph& graph);
void fuse_residuals(Graph& graph);

/// Returns the names of the passes, in the order in which they run.
std::vector<std::string> pass_names();

/// Throws Error for an unknown pass.
void check_pass_names(std::span<const std::string> names);

void run_passes(Graph& graph, Backend& backend, std::span<const std::string> disabled);

}  // namespace sinew::graph
