#include "inspect/profile/advice.h"
#include "inspect/profile/results.h"

namespace sinew::profile {
namespace {

constexpr std::array<const char*, kCores> kCoreNames = {"unknown", "cube", "vector", "cube and vector", "AI CPU"};

Report or_null(bool is_known, Report value) { return is_known ? std::move(value) : Report(); }
Report share_of(double part, double whole) { return or_null(whole > 0, part / whole); }

Report times_of(const DeviceTimes& times) {
  return {{"computing_us", microseconds(times.computing)},
          {"communication_us", microseconds(times.communication)},
          {"communication_not_overlapped_us", microseconds(times.exposed())},
          {"overlapped_us", microseconds(times.overlapped)},
          {"free_us", microseconds(times.free)},
          {"bubble_us", microseconds(times.receiving)},
          {"span_us", microseconds(times.span())}};
}

Report steps_of(const Analysis& a) {
  Report rows = Report::array();
  for (const auto& [number, step] : a.steps) {
    if (number == kNoStep && (a.steps.size() == 1 || step.times.span() == 0)) continue;
    Report& row = rows.emplace_back(Report{{"step", or_null(number != kNoStep, number)}});
    row.update(times_of(step.times));
    const bool has_both = step.host_start && step.device_start;
    row["preparing_us"] = or_null(
        has_both, microseconds(static_cast<double>(step.device_start.value_or(0) - step.host_start.value_or(0))));
    row["host_us"] = or_null(step.host_start.has_value(), microseconds(step.on_host));
  }
  return rows;
}

/// Merges the kernel groups for which `key_of` returns the same columns into one row.
Report kernels_by(const Analysis& a, const std::function<Report(const KernelGroup&)>& key_of) {
  struct Sum {
    KernelGroup all;
    double time_of_flops = 0;
  };
  std::map<Report, Sum> sums;
  double total = 0;
  for (const KernelGroup& group : a.kernels) {
    auto& [all, time_of_flops] = sums[key_of(group)];
    all.tally += group.tally;
    all.shortest = std::min(all.shortest, group.shortest);
    all.flops += group.flops;
    if (group.flops > 0) time_of_flops += group.tally.time;
    total += group.tally.time;
  }
  Report rows = Report::array();
  for (const auto& [key, sum] : sums) {
    const Tally& tally = sum.all.tally;
    rows.emplace_back(key).update({{"count", tally.count},
                                   {"total_us", microseconds(tally.time)},
                                   {"share", share_of(tally.time, total)},
                                   {"mean_us", microseconds(tally.time / static_cast<double>(tally.count))},
                                   {"min_us", microseconds(sum.all.shortest)},
                                   {"max_us", microseconds(static_cast<double>(tally.longest.duration))},
                                   {"flops_per_second", share_of(1e9 * sum.all.flops, sum.time_of_flops)}});
  }
  return largest_first(rows, "total_us");
}

Report host_operators_of(const Analysis& a) {
  Report rows = Report::array();
  for (const auto& [name, own] : a.host) {
    rows.push_back({{"name", name},
                    {"count", own.tally.count},
                    {"self_us", microseconds(std::max(own.self_time, 0.0))},
                    {"total_us", microseconds(own.tally.time)},
                    {"device_us", microseconds(own.device_time)},
                    {"allocated_bytes", own.allocated}});
  }
  return largest_first(largest_first(rows, "self_us"), "device_us");
}

Report advice_rows(const std::vector<Advice>& all, Nanoseconds origin = 0) {
  Report rows = Report::array();
  for (const Advice& advice : all) {
    const auto [start, duration] = advice.example;
    rows.push_back({{"rule", advice.rule},
                    {"saving_us", microseconds(advice.saving)},
                    {"evidence", advice.evidence},
                    {"remedy", advice.remedy},
                    {"example_start_us", or_null(duration >= 0, microseconds(static_cast<double>(start - origin)))},
                    {"example_duration_us", or_null(duration >= 0, microseconds(static_cast<double>(duration)))}});
  }
  return rows;
}

Report communication_of(const Analysis& a) {
  Report collectives = Report::array();
  for (const auto& [name, own] : a.collectives) {
    const auto part = [&](double time) { return or_null(own.split_time > 0, microseconds(time)); };
    collectives.push_back({{"type", name},
                           {"count", own.tally.count},
                           {"total_us", microseconds(own.tally.time)},
                           {"transit_us", part(own.transit)},
                           {"wait_us", part(own.waiting)},
                           {"idle_us", part(own.tally.time - own.transit - own.waiting)},
                           {"sent_bytes", or_null(own.bytes > 0, own.bytes)}});
  }
  Report links = Report::array();
  for (const auto& [link, traffic] : a.links) {
    links.push_back({{"type", link.type},
                     {"source", link.source},
                     {"destination", link.destination},
                     {"sent_bytes", traffic.bytes},
                     {"total_us", microseconds(traffic.time)},
                     {"bytes_per_second", share_of(1e9 * traffic.bytes, traffic.time)}});
  }
  return {{"collectives", largest_first(collectives, "total_us")}, {"links", links}};
}

Report stages_of(const Analysis& a) {
  Report rows = Report::array();
  for (const char* stage : {"vision", "prefix", "denoising"}) {
    if (!a.engine || !a.phases.contains(stage) || !a.engine->rooflines.contains(stage)) continue;
    const double mean = a.phases.at(stage) / static_cast<double>(a.step_count());
    rows.push_back({{"stage", stage},
                    {"mean_us", microseconds(mean)},
                    {"share", share_of(a.phases.at(stage), a.wall_time())},
                    {"roofline_us", microseconds(a.engine->rooflines.at(stage))},
                    {"roofline_share", share_of(a.engine->rooflines.at(stage), mean)}});
  }
  return rows;
}

Report summary_of(const Analysis& a) {
  Tally kernels;
  double flops = 0;
  std::array<double, kCores> cores{};
  for (const KernelGroup& group : a.kernels) {
    kernels += group.tally;
    flops += group.flops;
    cores[static_cast<int>(group.core)] += group.tally.time;
  }
  const auto steps = static_cast<double>(a.step_count());
  Report r = {{"name", a.name},
              {"rank", or_null(a.rank.has_value(), a.rank.value_or(0))},
              {"job_ranks", or_null(a.job_ranks > 1, a.job_ranks)},
              {"platform", std::array{"pytorch", "ascend", "sinew"}[static_cast<int>(a.platform)]},
              {"events", a.events},
              {"kernel_count", kernels.count}};
  r.update(times_of(a.total));
  r.update({{"step_count", a.step_count()},
            {"step_us", microseconds(a.wall_time() / steps)},
            {"flops_per_second", or_null(flops > 0, share_of(1e9 * flops, a.total.span()))},
            {"peak_allocated_bytes", or_null(!a.memory.curve.empty(), a.memory.allocated)},
            {"peak_reserved_bytes", or_null(a.memory.reserved > 0, a.memory.reserved)},
            {"advice", advice_rows(advise(a), a.start)},
            {"stages", stages_of(a)},
            {"steps", steps_of(a)}});
  for (const char* key : {"step_parts", "phases", "cores"}) r[key] = Report::array();
  for (int part = 0; part < kStepParts; ++part) {
    r["step_parts"].push_back({{"part", kStepPartNames[part]},
                               {"mean_us", microseconds(a.parts[part] / steps)},
                               {"share", share_of(a.parts[part], a.wall_time())}});
  }
  for (const auto& [phase, time] : a.phases) {
    r["phases"].push_back({{"phase", phase}, {"total_us", microseconds(time)}});
  }
  r["phases"] = largest_first(r["phases"], "total_us");
  for (int core = 0; core < kCores && cores[0] < kernels.time; ++core) {
    r["cores"].push_back({{"core", kCoreNames[core]},
                          {"total_us", microseconds(cores[core])},
                          {"share", share_of(cores[core], kernels.time)}});
  }
  r["operators"] = kernels_by(a, [](const KernelGroup& group) { return Report{{"type", group.type}}; });
  r["shapes"] =
      kernels_by(a, [](const KernelGroup& group) { return Report{{"type", group.label}, {"shapes", group.shapes}}; });
  r["host_operators"] = host_operators_of(a);
  r.update(communication_of(a));
  r["warnings"] = a.warnings;
  return r;
}

Report tile_of(const Timeline::Tile& tile) {
  return {{"start", tile.start}, {"count", tile.count}, {"data", tile.data}};
}

}  // namespace

Report summarise(std::span<const Analysis> ranks) {
  Report report = {{"version", kResultsVersion}};
  const std::optional<SlowRank> rank = slow_rank(ranks);
  const std::optional<SlowLink> link = slow_link(ranks);
  const Report shared = advice_rows(advise_on_cluster(ranks));
  if (ranks.size() == 1) {
    report.update(summary_of(ranks[0]));
    report["advice"].insert(report["advice"].end(), shared.begin(), shared.end());
    report["advice"] = largest_first(report["advice"], "saving_us");
  } else {
    for (const Analysis& analysis : ranks) report["ranks"].push_back(summary_of(analysis));
    report["advice"] = shared;
    report["slow_rank"] = rank ? Report(rank->rank->name) : Report();
  }
  report["slow_link"] =
      link ? Report{{"type", link->link.type}, {"source", link->link.source}, {"destination", link->link.destination}}
           : Report();
  return report;
}

Report pictures_of(std::span<const Analysis> ranks) {
  Report all = Report::array();
  const Nanoseconds origin = std::ranges::min_element(ranks, {}, &Analysis::start)->start;
  for (const Analysis& a : ranks) {
    const Timeline& t = a.timeline;
    Report& own = all.emplace_back(Report{{"span", t.span},
                                          {"offset", a.start - origin},
                                          {"events", t.events},
                                          {"order", t.order},
                                          {"names", t.names},
                                          {"resolution", t.resolution},
                                          {"tilesEnd", t.tiles_end},
                                          {"overview", tile_of(t.overview)}});
    for (const char* key : {"rows", "tiles", "memory"}) own[key] = Report::array();
    std::vector<std::uint32_t> calls;
    for (const Timeline::Call& call : t.calls) {
      calls.insert(calls.end(), {call.caller, call.name, call.shapes, call.stack});
    }
    own["calls"] = calls;
    for (const Timeline::Row& row : t.rows) own["rows"].push_back({{"lane", row.lane}, {"depth", row.depth}});
    for (const Timeline::Tile& tile : t.tiles) own["tiles"].push_back(tile_of(tile));
    for (const MemoryUse::Point& point : a.memory.curve) {
      own["memory"].push_back({point.time, point.allocated, point.reserved});
    }
  }
  return all;
}

}  // namespace sinew::profile
