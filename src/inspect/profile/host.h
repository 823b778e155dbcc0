#pragma once

#include "inspect/profile/analysis.h"

namespace sinew::profile {

/// The step, phase and operators that the host was inside at some moment.
struct HostContext {
  std::int32_t step = kNoStep;
  Name phase = 0;
  Name outer = 0;  ///< The outermost operator of a library, such as aten::linear.
  Name inner = 0;  ///< The innermost, such as aten::addmm.
  Name outer_shapes = 0;
  Name inner_shapes = 0;
  Interval inner_interval;
  /// These are the serial numbers of the outer and inner calls.
  std::uint64_t outer_call = 0;
  std::uint64_t inner_call = 0;
  bool is_backward = false;
};

/// What the name of a host event says about it.
struct NameTraits {
  char family = 0;
  bool is_of_library = false;
  bool loads_data = false;
  bool synchronises = false;
  bool compiles = false;
  bool allocates = false;
  bool falls_back = false;
  bool collects_garbage = false;
  Name phase = 0;
};

/// Follows the host's nested spans, thread by thread.
class HostTracker {
 public:
  explicit HostTracker(Names& names) : names_(names), backward_(names.of("backward")) {}

  const NameTraits& traits_of(Name name);
  /// Opens the event's span, and returns the context inside it.
  HostContext enter(const Event& event);
  /// Returns the context at the event's start. With `may_be_any_thread`, it uses the thread whose operator began last.
  HostContext context_at(const Event& event, bool may_be_any_thread = false);

  HostOperator& totals_of(Name name) { return totals_[name]; }
  std::map<std::string, HostOperator> finish();

 private:
  struct OpenSpan {
    Nanoseconds end;
    Name name;
    bool is_timed;
    HostContext context;
  };

  std::vector<OpenSpan>& stack_at(std::uint32_t lane, Nanoseconds now);

  Names& names_;
  Name backward_;
  std::vector<NameTraits> traits_;
  std::unordered_map<std::uint32_t, std::vector<OpenSpan>> stacks_;
  std::unordered_map<Name, HostOperator> totals_;
  std::uint64_t calls_ = 0;
  std::uint32_t last_lane_ = 0;
  std::int32_t step_ = kNoStep;
  Nanoseconds step_end_ = -kLatest;
};

}  // namespace sinew::profile
