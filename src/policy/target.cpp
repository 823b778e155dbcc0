#include "policy/target.h"

#include "base/error.h"
#include "base/text.h"
#include "graph/precision.h"

namespace sinew {
namespace {

bool is_device(std::string_view name) {
  const std::size_t colon = name.find(':');
  if (colon == std::string_view::npos) return is_one_of(name, {"cpu", "cuda", "npu"});
  const std::string_view index = name.substr(colon + 1);
  return is_one_of(name.substr(0, colon), {"cuda", "npu"}) && !index.empty() && index.size() <= 2 &&
         index.find_first_not_of("0123456789") == std::string_view::npos;
}

}  // namespace

Target target_of(const Options& options) {
  using graph::Precision;
  if (!is_device(options.device)) {
    fail("there is no device {:?}; give cpu, cuda, npu, or cuda:1 and the like", options.device);
  }
  if (!is_one_of(options.backend, {"", "cpu", "torch"})) {
    fail("there is no back end {:?}; the back ends are cpu, torch", options.backend);
  }
  const bool is_accelerator = options.device != "cpu";
  if (is_accelerator && options.backend == "cpu") {
    fail("the device {} needs the back end torch, not cpu", options.device);
  }
  const Target target{is_accelerator || options.backend == "torch",
                      !options.precision.empty() ? graph::precision_named(options.precision)
                                                 : (is_accelerator ? Precision::bf16 : Precision::f32)};
  if (!target.is_torch) {
    if (target.precision == Precision::f16) {
      fail("only the torch back end has f16; the cpu back end has f32, bf16, int8");
    }
    return target;
  }
  if (target.precision == Precision::int8) {
    fail("only the cpu back end has int8; the torch back end has f32, bf16, f16");
  }
  if (!options.simd.empty() || !options.cache.empty()) {
    fail("--{} is for the cpu back end, and would do nothing on torch", options.simd.empty() ? "cache" : "simd");
  }
  return target;
}

}  // namespace sinew
