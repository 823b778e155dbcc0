#include "graph/passes/passes.h"

#include <fmt/ranges.h>

#include <array>

#include "base/error.h"
#include "base/text.h"

namespace sinew::graph {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(Graph&, Backend&);
};

template <void (*kRewrite)(Graph&)>
void without_backend(Graph& graph, Backend& /*backend*/) {
  kRewrite(graph);
}

// Dead code is removed before the fusions, so that an unused Q is not fused with the K and V beside it.
constexpr auto kPasses = std::to_array<Pass>({
    {"common-subexpressions", without_backend<merge_common_subexpressions>},
    {"dead-code", without_backend<remove_dead_code>},
    {"constant-folding", fold_constants},
    {"tiled-attention", without_backend<fuse_attention>},
    {"rope", without_backend<fuse_rope>},
    {"add-norm", without_backend<fuse_add_norm>},
    {"sibling-linears", without_backend<fuse_sibling_linears>},
    {"epilogues", without_backend<fuse_epilogues>},
    {"convolutions", without_backend<fuse_convolutions>},
    {"residuals", without_backend<fuse_residuals>},
});

}  // namespace

std::vector<std::string> pass_names() {
  std::vector<std::string> names(kPasses.size());
  std::ranges::transform(kPasses, names.begin(), &Pass::name);
  return names;
}

void check_pass_names(std::span<const std::string> names) {
  for (const std::string& name : names) {
    if (!is_one_of(name, pass_names())) {
      fail("there is no pass {:?}; the passes are {}", name, fmt::join(pass_names(), ", "));
    }
  }
}

void run_passes(Graph& graph, Backend& backend, std::span<const std::string> disabled) {
  for (const Pass& pass : kPasses) {
    if (!is_one_of(pass.name, disabled)) pass.run(graph, backend);
  }
}

}  // namespace sinew::graph
