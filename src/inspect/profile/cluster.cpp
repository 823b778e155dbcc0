// The rules that compare ranks and links.
#include "inspect/profile/advice.h"
#include "inspect/units.h"

namespace sinew::profile {

std::optional<SlowRank> slow_rank(std::span<const Analysis> ranks) {
  std::map<std::tuple<std::string, std::int32_t, Index>, std::vector<const Analysis*>> teams;
  for (const Analysis& rank : ranks) {
    if (rank.total.communication > 0) teams[{rank.role, rank.first_step(), rank.step_count()}].push_back(&rank);
  }
  std::optional<SlowRank> slowest;
  for (const auto& [key, team] : teams) {
    if (team.size() < 2) continue;
    // All ranks leave a collective together, so the last one to arrive spends the least time in it.
    const auto waiting = [](const Analysis* rank) { return rank->total.communication; };
    const Analysis* last = std::ranges::min(team, {}, waiting);
    double lead = 0;
    for (const Analysis* rank : team) lead += (waiting(rank) - waiting(last)) / static_cast<double>(team.size() - 1);
    if (lead > 0.05 * last->total.span() && (!slowest || lead > slowest->lead)) slowest = {last, lead};
  }
  return slowest;
}

std::optional<SlowLink> slow_link(std::span<const Analysis> ranks) {
  // Latency alone makes a link with little traffic look slow.
  constexpr double kMinBytes = 1e6;
  std::map<std::string, std::vector<SlowLink>> by_type;
  for (const Analysis& rank : ranks) {
    for (const auto& [link, traffic] : rank.links) {
      if (traffic.bytes >= kMinBytes && traffic.time > 0) {
        by_type[link.type].push_back({&rank, link, traffic.bytes / traffic.time, 0, traffic.time});
      }
    }
  }
  std::optional<SlowLink> slowest;
  for (auto& [type, links] : by_type) {
    std::ranges::sort(links, {}, &SlowLink::bandwidth);
    SlowLink link = links[0];
    link.median_bandwidth = links[links.size() / 2].bandwidth;
    link.excess_time *= 1 - link.bandwidth / link.median_bandwidth;
    if (link.bandwidth < 0.8 * link.median_bandwidth && (!slowest || link.excess_time > slowest->excess_time)) {
      slowest = link;
    }
  }
  return slowest;
}

std::vector<Advice> advise_on_cluster(std::span<const Analysis> ranks) {
  std::vector<Advice> all;
  if (const std::optional<SlowRank> slow = slow_rank(ranks)) {
    const DeviceTimes& times = slow->rank->total;
    const std::string doubt =
        times.communication < slow->lead
            ? ""
            : fmt::format(
                  " It spends {} in collectives itself, so a rank that is not in this profile may be later still.",
                  as_time(times.communication));
    all.push_back(
        {"slow-rank", slow->lead,
         fmt::format("The other ranks spend {} longer in collectives than {}, so it arrives after them. It "
                     "computes for {}, and is idle for {}.{}",
                     as_time(slow->lead), slow->rank->name, as_time(times.computing), as_time(times.free), doubt),
         "Run `sinew compare` on another rank and the slow one. More idle time points to its host, and more "
         "compute time points to its data or its clock speed."});
  }
  if (const std::optional<SlowLink> slow = slow_link(ranks)) {
    all.push_back({"slow-link", slow->excess_time,
                   fmt::format("{} from rank {} to {} carries {:.3g} GB/s in {}, while the median is {:.3g} GB/s.",
                               slow->link.type, slow->link.source, slow->link.destination, slow->bandwidth,
                               slow->rank->name, slow->median_bandwidth),
                   "Check that link's cable, port and error counters, and whether other traffic shares it."});
  }
  std::ranges::stable_sort(all, std::greater(), &Advice::saving);
  return all;
}

}  // namespace sinew::profile
