#include "inspect/profile/results.h"

namespace sinew::profile {
namespace {

struct SizeAndCount {
  double size = 0;
  double count = 0;
};

using SizesByName = std::map<std::string, SizeAndCount>;

/// The baseline or the profile, averaged over all of its ranks and steps.
struct StepAverages {
  explicit StepAverages(std::span<const Analysis> ranks) {
    for (const Analysis& a : ranks) steps += static_cast<double>(a.step_count());
    for (const Analysis& a : ranks) add(a);
  }

  void add(const Analysis& a) {
    const auto put = [&](SizesByName& amounts, const std::string& name, double size, Index count = 0) {
      if (size <= 0) return;
      amounts[name].size += size / steps;
      amounts[name].count += static_cast<double>(count) / steps;
    };
    warnings.insert(warnings.end(), a.warnings.begin(), a.warnings.end());
    if (a.has_host_steps && a.steps.contains(kNoStep) &&
        a.steps.at(kNoStep).times.computing > 0.2 * a.total.computing) {
      has_work_outside_steps = true;
    }
    wall += a.wall_time() / steps;
    span += a.total.span() / steps;
    has_host_steps &= a.has_host_steps;
    has_steps &= a.first_step() != kNoStep;
    roles.insert(a.platform == Platform::sinew ? a.role : "");
    put(window, "computing", a.total.computing);
    put(window, "communication not overlapped", a.total.exposed());
    put(window, "free", a.total.free);
    for (int part = 0; part < kStepParts; ++part) put(parts, kStepPartNames[part], a.parts[part]);
    for (const auto& [phase, time] : a.phases) put(phases, phase, time);
    for (const KernelGroup& group : a.kernels) put(kernels, group.label, group.tally.time, group.tally.count);
    for (const auto& [name, own] : a.collectives) {
      if (a.platform == Platform::ascend) put(kernels, name, own.tally.time, own.tally.count);
    }
    for (const auto& [name, own] : a.host) {
      put(on_device, name, own.device_time, own.tally.count);
      put(on_host, name, own.self_time, own.tally.count);
      put(allocations, name, own.allocated, own.tally.count);
    }
    for (const auto& [name, bytes] :
         {std::pair("peak allocated", a.memory.allocated), {"peak reserved", a.memory.reserved}}) {
      if (bytes > 0) peaks[name].size = std::max(peaks[name].size, bytes);
    }
  }

  double steps = 0;
  double wall = 0;
  double span = 0;
  bool has_host_steps = true;
  bool has_steps = true;
  bool has_work_outside_steps = false;
  std::set<std::string> roles;
  std::vector<std::string> warnings;
  SizesByName window, parts, phases, kernels, on_device, on_host, allocations, peaks;
};

Report difference_rows(SizesByName before, SizesByName after, bool is_time) {
  const std::string unit = is_time ? "_us" : "_bytes";
  const auto shown = [&](double size) { return is_time ? microseconds(size) : std::round(size); };
  const bool has_counts = std::ranges::any_of(after, [](const auto& entry) { return entry.second.count > 0; });
  for (const auto& [name, amount] : before) after[name];
  Report rows = Report::array();
  for (const auto& [name, now] : after) {
    const SizeAndCount& was = before[name];
    Report& row = rows.emplace_back(Report{{"name", name},
                                           {"baseline" + unit, shown(was.size)},
                                           {"profile" + unit, shown(now.size)},
                                           {"loss" + unit, shown(now.size - was.size)},
                                           {"ratio", was.size > 0 ? Report(now.size / was.size) : Report()}});
    if (has_counts) row.update({{"baseline_count", was.count}, {"profile_count", now.count}});
  }
  return largest_first(rows, "loss" + unit);
}

double total_size(const SizesByName& sizes) {
  double total = 0;
  for (const auto& [name, amount] : sizes) total += amount.size;
  return total;
}

/// Returns the change that the first table of operators or kernels that both sides have adds up to.
double attributed_change(const StepAverages& before, const StepAverages& after) {
  for (const auto table : {&StepAverages::on_device, &StepAverages::kernels, &StepAverages::on_host}) {
    if (!(before.*table).empty() && !(after.*table).empty()) {
      return total_size(after.*table) - total_size(before.*table);
    }
  }
  return 0;
}

}  // namespace

Report compare(std::span<const Analysis> baseline, std::span<const Analysis> profile, const Reporter& reporter) {
  const StepAverages before(baseline);
  const StepAverages after(profile);
  std::vector<std::string> warnings;
  if (!before.has_steps || !after.has_steps) {
    warnings.emplace_back(
        "a profile with no step markers counts as one step, so both profiles must hold the same work");
  }
  if (before.has_work_outside_steps || after.has_work_outside_steps) {
    warnings.emplace_back(
        "much of a profile's computing lies outside its marked steps, which inflates its operators' means");
  }
  if (before.roles.size() > 1 || after.roles.size() > 1) {
    warnings.emplace_back(
        "several roles are averaged; collect with --profile-discrete, and compare the folders of one role");
  }
  const bool lacks_kernels = before.kernels.empty() != after.kernels.empty();
  if (lacks_kernels) {
    warnings.push_back(fmt::format("the {} has no kernels: it ran on a CPU, or was cut short",
                                   before.kernels.empty() ? "baseline" : "profile"));
  }
  for (const std::string& warning : warnings) reporter.warn(warning);
  for (const StepAverages* side : {&before, &after}) {
    warnings.insert(warnings.end(), side->warnings.begin(), side->warnings.end());
  }
  // A table is compared only if both sides have it.
  const auto both = [&](SizesByName StepAverages::* table, bool is_time = true) {
    return (before.*table).empty() || (after.*table).empty() ? Report::array()
                                                             : difference_rows(before.*table, after.*table, is_time);
  };
  const bool by_wall = (before.has_host_steps && after.has_host_steps) || before.span == 0 || after.span == 0;
  const auto [was, now] = by_wall ? std::pair(before.wall, after.wall) : std::pair(before.span, after.span);
  if (was <= 0 || now <= 0) {
    fail("the {} takes no time, so there is nothing to compare", was <= 0 ? "baseline" : "profile");
  }
  return {{"version", kResultsVersion},
          {"baseline_step_us", microseconds(was)},
          {"profile_step_us", microseconds(now)},
          {"ratio", now / was},
          {"attributed_us", microseconds(attributed_change(before, after))},
          {"unattributed_us", microseconds(now - was - attributed_change(before, after))},
          {"step_parts", both(by_wall ? &StepAverages::parts : &StepAverages::window)},
          {"phases", both(&StepAverages::phases)},
          {"operators", both(&StepAverages::on_device)},
          {"kernels", both(&StepAverages::kernels)},
          {"host_operators", both(&StepAverages::on_host)},
          {"memory", both(&StepAverages::peaks, false)},
          {"allocations", both(&StepAverages::allocations, false)},
          {"warnings", warnings}};
}

}  // namespace sinew::profile
