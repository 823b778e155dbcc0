#include "inspect/profile/rules.h"

namespace sinew::profile {
namespace {

double bandwidth_of(const Traffic& traffic) { return traffic.time > 0 ? traffic.bytes / traffic.time : 0; }

Interval longest_collective(const Analysis& a) {
  Interval longest;
  for (const auto& [name, collective] : a.collectives) longest.keep_longer(collective.tally.longest);
  return longest;
}

Advice blame_late_rank(const Analysis& a, const Collective& all) {
  Advice advice{
      "late-rank", a.total.exposed() * (1 - all.transit / all.split_time),
      fmt::format("Collectives take {}: {} in transit, {} waiting and {} idle. So the network is not the cause.",
                  as_time(all.split_time), as_time(all.transit), as_time(all.waiting),
                  as_time(all.split_time - all.transit - all.waiting)),
      "Profile every rank, and run `sinew analyze` on all of them to find the one that arrives late.",
      longest_collective(a)};
  const auto& peers = a.transfers.late_peers;
  const auto latest = std::ranges::max_element(peers, {}, [](const auto& entry) { return entry.second.time; });
  if (latest == peers.end() || latest->second.time < (all.split_time - all.transit) / 2) return advice;
  // A collective numbers the ranks of its own group.
  const std::string peer = fmt::format("rank {}{}", latest->first, a.transfers.groups > 1 ? " of its group" : "");
  advice.evidence +=
      fmt::format(" Over all of its links, this rank waits {} for {}.", as_time(latest->second.time), peer);
  advice.remedy = fmt::format(
      "Profile {}, and run `sinew compare` on this rank and that one. It arrives late, or itself waits for another: "
      "look at its data loader, its host and its clock speed.",
      peer);
  advice.example = latest->second.longest;
  return advice;
}

MaybeAdvice check_exposed_communication(const Analysis& a) {
  if (a.total.exposed() <= 0.1 * a.total.span()) return {};
  const std::optional<Collective> all = split_of_collectives(a);
  if (all && all->transit < all->split_time / 2) return blame_late_rank(a, *all);
  const std::string evidence = fmt::format("Collectives run for {} without overlapping any computation.",
                                           time_and_share(a.total.exposed(), a.total.span()));
  if (all) {
    return Advice{
        "exposed-communication", a.total.exposed(),
        evidence + fmt::format(" Data is in transit for {:.0f}% of their time.", 100 * all->transit / all->split_time),
        "Overlap the collectives with the backward pass, send the gradients in bfloat16, or accumulate more "
        "batches between them.",
        longest_collective(a)};
  }
  return Advice{"exposed-communication", a.total.exposed(),
                evidence + " This profile does not tell how much of that is waiting for the other ranks.",
                fmt::format("Look for a slow rank first, in the profiles of all ranks{}. If there is none, overlap the "
                            "collectives with the backward pass, or accumulate more batches between them.",
                            a.platform == Platform::ascend ? " or in a trace at level 1" : ""),
                longest_collective(a)};
}

MaybeAdvice check_small_packets(const Analysis& a) {
  const Tally& small = a.small_collectives;
  Index all = 0;
  for (const auto& [name, collective] : a.collectives) all += collective.tally.count;
  if (small.count < 4 * a.step_count() || 5 * small.count < all) return {};
  return Advice{"small-packets",
                std::min(small.time, a.total.exposed()) *
                    (1 - static_cast<double>(a.step_count()) / static_cast<double>(small.count)),
                fmt::format("{} of the {} collectives carry less than 1 MiB each, and take {} in total.", small.count,
                            all, as_time(small.time)),
                "Merge them: raise DDP's bucket_cap_mb, shard in larger units, and reduce all metrics in one tensor.",
                small.longest};
}

MaybeAdvice check_contention(const Analysis& a) {
  // Huawei expects this many bytes per nanosecond of a link within a server.
  constexpr double kUsualBandwidth = 18;
  const Transfers& t = a.transfers;
  const double alone = t.alone.time > 0 ? bandwidth_of(t.alone) : kUsualBandwidth;
  const double shared = bandwidth_of(t.during_kernels);
  if (shared == 0 || shared >= 0.8 * alone) return {};
  return Advice{
      "bandwidth-contention", t.during_kernels.time * (1 - shared / alone),
      fmt::format("Transfers carry {:.3g} GB/s while kernels run, against {:.3g} GB/s {}.", shared, alone,
                  t.alone.time > 0 ? "otherwise" : "on a usual link"),
      "Kernels and transfers compete for the memory. Time a step without the overlap, and keep the faster way.",
      t.longest_during_kernels};
}

MaybeAdvice check_alignment(const Analysis& a) {
  const Transfers& t = a.transfers;
  if (t.unaligned_transfers.count == 0) return {};
  const double speed =
      t.aligned.time > 0 && t.unaligned.time > 0 ? bandwidth_of(t.unaligned) / bandwidth_of(t.aligned) : 1;
  return Advice{"unaligned-transfers", t.unaligned_transfers.time * std::max(0.0, 1 - speed),
                fmt::format("{} transfers have a size that is no multiple of 512 bytes. They take {}.",
                            t.unaligned_transfers.count, as_time(t.unaligned_transfers.time)),
                "Pad each bucket or shard to a multiple of 512 bytes for each rank.", t.unaligned_transfers.longest};
}

MaybeAdvice check_retransmission(const Analysis& a) {
  const Tally& slow = a.transfers.retransmissions;
  if (slow.count == 0) return {};
  return Advice{"retransmission", slow.time,
                fmt::format("{} RDMA transfers take over 4 s each, which is how long HCCL waits before it sends a lost "
                            "packet again.",
                            slow.count),
                "Check that the switch and the servers agree on flow control, and on HCCL_RDMA_TC and HCCL_RDMA_SL.",
                slow.longest};
}

}  // namespace

std::optional<Collective> split_of_collectives(const Analysis& analysis) {
  Collective all;
  for (const auto& [name, own] : analysis.collectives) {
    all.tally += own.tally;
    all.split_time += own.split_time;
    all.transit += own.transit;
    all.waiting += own.waiting;
  }
  return all.split_time > all.tally.time / 2 ? std::optional(all) : std::nullopt;
}

std::vector<Rule> rules_for_communication() {
  return {check_exposed_communication, check_small_packets, check_contention, check_alignment, check_retransmission};
}

}  // namespace sinew::profile
