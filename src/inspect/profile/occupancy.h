// Measures unions of intervals in constant memory. The intervals must arrive in order of their start times.
#pragma once

#include "inspect/profile/analysis.h"

namespace sinew::profile {

/// Divides the device's time into computing, communication, both at once, and idle time.
class DeviceOccupancy {
 public:
  /// Adds the time since the previous call to `total` and `step`, and returns how much of it was idle.
  Nanoseconds advance(Nanoseconds now, DeviceTimes& total, DeviceTimes& step) {
    const Nanoseconds before = cursor_.value_or(now);
    cursor_ = now;
    const Nanoseconds computing = std::clamp(computes_until_, before, now) - before;
    const Nanoseconds communicating = std::clamp(communicates_until_, before, now) - before;
    const Nanoseconds free = now - before - std::max(computing, communicating);
    for (DeviceTimes* times : {&total, &step}) {
      times->computing += static_cast<double>(computing);
      times->communication += static_cast<double>(communicating);
      times->overlapped += static_cast<double>(std::min(computing, communicating));
      times->free += static_cast<double>(free);
    }
    return free;
  }

  /// An event that is neither computation nor communication only extends the measured period.
  void add(const Event& event) {
    if (event.kind == Kind::compute) computes_until_ = std::max(computes_until_, event.end());
    if (event.kind == Kind::communication) communicates_until_ = std::max(communicates_until_, event.end());
    end_ = std::max(end_, event.end());
  }

  /// Leaves out the time until the next event.
  void pause(DeviceTimes& total, DeviceTimes& step) {
    if (cursor_) advance(end_, total, step);
    cursor_.reset();
  }

  bool is_computing_at(Nanoseconds now) const { return computes_until_ > now; }
  bool has_begun() const { return end_ != -kLatest; }
  Nanoseconds end() const { return end_; }

 private:
  std::optional<Nanoseconds> cursor_;
  Nanoseconds computes_until_ = -kLatest;
  Nanoseconds communicates_until_ = -kLatest;
  Nanoseconds end_ = -kLatest;
};

/// Charges the device's idle time to what the host was doing. A host that waits for a busy device is charged nothing.
class IdleCauses {
 public:
  void advance(Nanoseconds now) {
    const Nanoseconds from = std::max(std::exchange(cursor_, now), busy_until_.value_or(now));
    if (operator_ != 0 && std::min(now, operator_until_) > from) {
      pending_[operator_] += static_cast<double>(std::min(now, operator_until_) - from);
    }
    pending_garbage_ += static_cast<double>(std::max(from, std::min(now, collects_until_)) - from);
  }

  /// Idle time counts only once a kernel follows it.
  void add_work(const Event& event) {
    if (busy_until_) idling_.longest.keep_longer({*busy_until_, event.start - *busy_until_});
    busy_until_ = std::max(busy_until_.value_or(event.end()), event.end());
    idling_.collecting_garbage += std::exchange(pending_garbage_, 0);
    for (const auto& [name, time] : pending_) by_operator_[name] += time;
    pending_.clear();
  }

  void enter_operator(const Event& event) { std::tie(operator_, operator_until_) = std::pair(event.name, event.end()); }
  void add_collection(const Event& event) { collects_until_ = std::max(collects_until_, event.end()); }

  Idling finish(const Names& names) {
    for (const auto& [name, time] : by_operator_) idling_.by_operator[names[name]] = time;
    return std::move(idling_);
  }

 private:
  Nanoseconds cursor_ = -kLatest;
  std::optional<Nanoseconds> busy_until_;
  Name operator_ = 0;
  Nanoseconds operator_until_ = -kLatest;
  Nanoseconds collects_until_ = -kLatest;
  std::map<Name, double> pending_, by_operator_;
  double pending_garbage_ = 0;
  Idling idling_;
};

/// Divides the steps' wall time by StepPart. A stretch of time counts only once its step turns out to have work after
/// it.
class WallOccupancy {
 public:
  void advance(Nanoseconds now) {
    for (cursor_ = cursor_.value_or(now); *cursor_ < now;) {
      const Nanoseconds from = *cursor_;
      const auto busy = std::ranges::find_if(until_, [&](Nanoseconds until) { return until > from; });
      const bool is_inside = step_until_ > from;
      const bool is_compiling = compiles_until_ > from;
      cursor_ = std::min({now, is_compiling ? compiles_until_ : now, busy == until_.end() ? now : *busy,
                          is_inside ? step_until_ : now});
      (is_inside ? counted_ : pending_)[busy - until_.begin()] += static_cast<double>(*cursor_ - from);
      if (is_compiling && busy - until_.begin() >= kInRuntime) {
        idle_while_compiling_ += static_cast<double>(*cursor_ - from);
      }
    }
  }

  void add(StepPart part, Nanoseconds end) { until_[part] = std::max(until_[part], end); }

  void add_compiling(Nanoseconds end) { compiles_until_ = end; }

  void begin_step(Nanoseconds end) {
    pending_ = {};
    open_until_ = end;
  }

  /// Records that a step has work until `end`.
  void extend_step(Nanoseconds end, bool is_of_open_step) {
    for (int part = 0; part < kStepParts; ++part) counted_[part] += std::exchange(pending_[part], 0);
    step_until_ = std::max({step_until_, end, is_of_open_step ? open_until_ : end});
  }

  double idle_while_compiling() const { return idle_while_compiling_; }
  const std::array<double, kStepParts>& parts() const { return counted_; }

 private:
  std::optional<Nanoseconds> cursor_;
  std::array<Nanoseconds, kElsewhere> until_ = [] {
    std::array<Nanoseconds, kElsewhere> never{};
    never.fill(-kLatest);
    return never;
  }();
  Nanoseconds step_until_ = -kLatest;
  Nanoseconds open_until_ = -kLatest;
  Nanoseconds compiles_until_ = -kLatest;
  double idle_while_compiling_ = 0;
  std::array<double, kStepParts> counted_{};
  std::array<double, kStepParts> pending_{};
};

}  // namespace sinew::profile
