#include "inspect/profile/host.h"

#include "base/text.h"

namespace sinew::profile {

const NameTraits& HostTracker::traits_of(Name name) {
  if (name >= traits_.size()) traits_.resize(name + 1);
  NameTraits& traits = traits_[name];
  if (traits.family != 0) return traits;
  const std::string_view text = names_[name];
  const std::string_view call = text.substr(text.find('@') + 1);
  constexpr std::string_view kPhasePrefix = "Phase#";
  traits.family = family_of(text);
  traits.is_of_library = contains(text, "::") && !contains(text, "autograd::");
  traits.loads_data = text.starts_with("enumerate(DataLoader)") || text == "Phase#data";
  traits.synchronises =
      (call.starts_with("cu") || call.starts_with("aclrt") || call.starts_with("hip")) && contains(call, "Synchronize");
  traits.compiles = is_one_of(call, {"aclopCompileAndExecute", "aclopCompileAndExecuteV2", "aclopCompile"}) ||
                    contains(text, "(dynamo_timed)") || call.starts_with("cuModuleLoad") ||
                    call.starts_with("nvrtcCompile");
  traits.allocates = is_one_of(call, {"cudaMalloc", "cudaFree", "aclrtMalloc", "aclrtMallocAlign32",
                                      "aclMallocMemInner", "aclrtFree", "aclrtMallocPhysical", "aclrtFreePhysical"});
  traits.falls_back = text == "aten::_to_cpu";
  traits.collects_garbage = is_one_of(text, {"GC", "Python GC"});
  if (text.starts_with(kPhasePrefix)) traits.phase = names_.of(text.substr(kPhasePrefix.size()));
  if (text.starts_with("Optimizer.step")) traits.phase = names_.of("optimizer");
  // Old traces have no autograd engine span around operators such as AddmmBackward.
  if (text.starts_with("autograd::engine") ||
      (!traits.is_of_library && !contains(text, "@") && !text.starts_with("aclnn") && contains(text, "Backward"))) {
    traits.phase = backward_;
  }
  return traits;
}

std::vector<HostTracker::OpenSpan>& HostTracker::stack_at(std::uint32_t lane, Nanoseconds now) {
  std::vector<OpenSpan>& stack = stacks_[lane];
  while (!stack.empty() && stack.back().end <= now) stack.pop_back();
  return stack;
}

HostContext HostTracker::context_at(const Event& event, bool may_be_any_thread) {
  const std::vector<OpenSpan>& stack = stack_at(may_be_any_thread ? last_lane_ : event.lane, event.start);
  HostContext context = stack.empty() ? HostContext() : stack.back().context;
  context.step = event.start < step_end_ ? step_ : kNoStep;
  return context;
}

HostContext HostTracker::enter(const Event& event) {
  constexpr std::size_t kMaxStackDepth = 1000;
  if (event.kind == Kind::step) std::tie(step_, step_end_) = std::pair(event.step, event.end());
  HostContext context = context_at(event);
  const NameTraits& traits = traits_of(event.name);
  if (traits.phase != 0) context.phase = traits.phase;
  context.is_backward = context.phase == backward_;
  if (event.kind == Kind::host_operator && traits.is_of_library) {
    std::tie(context.inner, context.inner_shapes, context.inner_call) = std::tuple(event.name, event.shapes, ++calls_);
    if (context.outer == 0) {
      std::tie(context.outer, context.outer_shapes, context.outer_call) = std::tuple(event.name, event.shapes, calls_);
    }
    context.inner_interval = event.interval();
    last_lane_ = event.lane;
  }

  std::vector<OpenSpan>& stack = stacks_[event.lane];
  const bool is_timed = event.kind == Kind::host_operator || event.kind == Kind::runtime;
  if (is_timed) {
    HostOperator& own = totals_[event.name];
    own.tally.add(event.interval());
    own.self_time += static_cast<double>(event.duration);
    const auto parent = std::find_if(stack.rbegin(), stack.rend(), [](const OpenSpan& open) { return open.is_timed; });
    if (parent != stack.rend()) {
      totals_[parent->name].self_time -=
          static_cast<double>(std::clamp(parent->end, event.start, event.end()) - event.start);
    }
  }
  if (stack.size() < kMaxStackDepth) stack.push_back({event.end(), event.name, is_timed, context});
  return context;
}

std::map<std::string, HostOperator> HostTracker::finish() {
  std::map<std::string, HostOperator> named;
  for (const auto& [name, totals] : totals_) named[names_[name]] = totals;
  return named;
}

}  // namespace sinew::profile
