#include "inspect/profile/host.h"

#include "base/text.h"

namespace sinew::profile {

const Meaning& Host::meaning_of(Name name) {
  if (name >= meanings_.size()) meanings_.resize(name + 1);
  Meaning& meaning = meanings_[name];
  if (meaning.family != 0) return meaning;
  const std::string_view text = names_[name];
  const std::string_view call = text.substr(text.find('@') + 1);
  constexpr std::string_view kPhase = "Phase#";
  meaning.family = family_of(text);
  meaning.is_of_library = contains(text, "::") && !contains(text, "autograd::");
  meaning.loads_data = text.starts_with("enumerate(DataLoader)") || text == "Phase#data";
  meaning.synchronises =
      (call.starts_with("cu") || call.starts_with("aclrt") || call.starts_with("hip")) && contains(call, "Synchronize");
  meaning.compiles = is_one_of(call, {"aclopCompileAndExecute", "aclopCompileAndExecuteV2", "aclopCompile"}) ||
                     contains(text, "(dynamo_timed)") || call.starts_with("cuModuleLoad") ||
                     call.starts_with("nvrtcCompile");
  meaning.allocates = is_one_of(call, {"cudaMalloc", "cudaFree", "aclrtMalloc", "aclrtMallocAlign32",
                                       "aclMallocMemInner", "aclrtFree", "aclrtMallocPhysical", "aclrtFreePhysical"});
  meaning.falls_back = text == "aten::_to_cpu";
  if (text.starts_with(kPhase)) meaning.phase = names_.of(text.substr(kPhase.size()));
  if (text.starts_with("Optimizer.step")) meaning.phase = names_.of("optimizer");
  // Old traces lack the engine's spans around such as AddmmBackward.
  if (text.starts_with("autograd::engine") ||
      (!meaning.is_of_library && !contains(text, "@") && !text.starts_with("aclnn") && contains(text, "Backward"))) {
    meaning.phase = backward_;
  }
  return meaning;
}

std::vector<Host::Open>& Host::stack_at(std::uint32_t lane, Nanoseconds now) {
  std::vector<Open>& stack = stacks_[lane];
  while (!stack.empty() && stack.back().end <= now) stack.pop_back();
  return stack;
}

Origin Host::origin_at(const Event& event, bool may_be_any_thread) {
  const std::vector<Open>& stack = stack_at(may_be_any_thread ? last_lane_ : event.lane, event.start);
  Origin origin = stack.empty() ? Origin() : stack.back().origin;
  origin.step = event.start < step_end_ ? step_ : kNoStep;
  return origin;
}

Origin Host::enter(const Event& event) {
  constexpr std::size_t kDeepest = 1000;
  if (event.kind == Kind::step) std::tie(step_, step_end_) = std::pair(event.step, event.end());
  Origin origin = origin_at(event);
  const Meaning& meaning = meaning_of(event.name);
  if (meaning.phase != 0) origin.phase = meaning.phase;
  origin.is_backward = origin.phase == backward_;
  if (event.kind == Kind::host_operator && meaning.is_of_library) {
    std::tie(origin.inner, origin.inner_shapes, origin.inner_call) = std::tuple(event.name, event.shapes, ++calls_);
    if (origin.outer == 0) {
      std::tie(origin.outer, origin.outer_shapes, origin.outer_call) = std::tuple(event.name, event.shapes, calls_);
    }
    origin.inner_time = static_cast<double>(event.duration);
    last_lane_ = event.lane;
  }

  std::vector<Open>& stack = stacks_[event.lane];
  const bool is_timed = event.kind == Kind::host_operator || event.kind == Kind::runtime;
  if (is_timed) {
    HostOperator& own = totals_[event.name];
    own.tally.add(static_cast<double>(event.duration));
    own.self_time += static_cast<double>(event.duration);
    const auto parent = std::find_if(stack.rbegin(), stack.rend(), [](const Open& open) { return open.is_timed; });
    if (parent != stack.rend()) {
      totals_[parent->name].self_time -=
          static_cast<double>(std::clamp(parent->end, event.start, event.end()) - event.start);
    }
  }
  if (stack.size() < kDeepest) stack.push_back({event.end(), event.name, is_timed, origin});
  return origin;
}

void Host::remember(std::uint64_t link, const Origin& origin) {
  constexpr std::size_t kGeneration = 100'000;
  if (launches_[0].size() == kGeneration) {
    launches_[1].clear();
    std::swap(launches_[0], launches_[1]);
  }
  launches_[0][link] = origin;
}

std::optional<Origin> Host::recall(std::uint64_t link) const {
  for (const auto& launches : launches_) {
    if (const auto found = launches.find(link); found != launches.end()) return found->second;
  }
  return std::nullopt;
}

std::map<std::string, HostOperator> Host::finish() {
  std::map<std::string, HostOperator> named;
  for (const auto& [name, totals] : totals_) named[names_[name]] = totals;
  return named;
}

}  // namespace sinew::profile
