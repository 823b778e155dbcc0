#pragma once

#include "inspect/profile/analysis.h"

namespace sinew::profile {

/// What the host was in at some moment.
struct Origin {
  std::int32_t step = kNoStep;
  Name phase = 0;
  Name outer = 0;  ///< The outermost operator of a library, such as aten::linear.
  Name inner = 0;  ///< The innermost, such as aten::addmm.
  Name outer_shapes = 0;
  Name inner_shapes = 0;
  double inner_time = 0;
  /// These two number the calls.
  std::uint64_t outer_call = 0;
  std::uint64_t inner_call = 0;
  bool is_backward = false;
};

/// What a name means on the host.
struct Meaning {
  char family = 0;
  bool is_of_library = false;
  bool loads_data = false;
  bool synchronises = false;
  bool compiles = false;
  bool allocates = false;
  bool falls_back = false;
  Name phase = 0;
};

/// Follows the host's nested spans, thread by thread, and remembers where each kernel was launched.
class Host {
 public:
  explicit Host(Names& names) : names_(names), backward_(names.of("backward")) {}

  const Meaning& meaning_of(Name name);
  /// Gives what is inside it.
  Origin enter(const Event& event);
  /// For a thread in no operator, that of the operator which began last.
  Origin origin_at(const Event& event, bool may_be_any_thread = false);

  void remember(std::uint64_t link, const Origin& origin);
  std::optional<Origin> recall(std::uint64_t link) const;

  HostOperator& totals_of(Name name) { return totals_[name]; }
  std::map<std::string, HostOperator> finish();

 private:
  struct Open {
    Nanoseconds end;
    Name name;
    bool is_timed;
    Origin origin;
  };

  std::vector<Open>& stack_at(std::uint32_t lane, Nanoseconds now);

  Names& names_;
  Name backward_;
  std::vector<Meaning> meanings_;
  std::unordered_map<std::uint32_t, std::vector<Open>> stacks_;
  std::unordered_map<Name, HostOperator> totals_;
  /// The newer first. A kernel follows its launch closely, so the older are dropped.
  std::array<std::unordered_map<std::uint64_t, Origin>, 2> launches_;
  std::uint64_t calls_ = 0;
  std::uint32_t last_lane_ = 0;
  std::int32_t step_ = kNoStep;
  Nanoseconds step_end_ = -kLatest;
};

}  // namespace sinew::profile
