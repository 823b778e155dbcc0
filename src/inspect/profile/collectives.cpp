#include "inspect/profile/collectives.h"

namespace sinew::profile {

void CollectiveSplitter::begin(const Event& collective, const Lane& lane, std::string_view type, Collective& sums) {
  if (const auto before = by_group_.extract(lane.group)) close(before.mapped());
  // A transfer within a collective ends with a barrier, which takes two more tasks.
  const bool is_point_to_point = contains(type, "send") || contains(type, "receive");
  by_group_.emplace(lane.group, Open{collective.interval(), &sums, is_point_to_point ? 2 : 4});
}

void CollectiveSplitter::add_task(const Event& task, const Lane& lane, bool is_computing) {
  if (task.kind == Kind::transfer) add_traffic(task, is_computing);
  const auto found = by_group_.find(lane.group);
  if (!lane.plane || found == by_group_.end()) return;
  Open& open = found->second;
  if (task.start > open.interval.start + open.interval.duration) return;
  Plane& plane = open.planes[*lane.plane];
  plane.has_wait |= task.task == Task::wait;
  if (add_to_rdma(task, plane, open.confirming_tasks)) return;
  if (task.kind == Kind::transfer) plane.transit += static_cast<double>(task.duration);
  if (task.task != Task::wait) return;
  plane.waiting += static_cast<double>(task.duration);
  if (task.peer >= 0) open.waits[task.peer].add(task.interval());
}

bool CollectiveSplitter::add_to_rdma(const Event& task, Plane& plane, int confirming_tasks) {
  // HCCL sends a packet again only after a timeout of about this long.
  constexpr Nanoseconds kRetransmission = 4'000'000'000;
  const bool is_payload = task.task == Task::rdma_payload;
  const bool follows_payload = std::exchange(plane.follows_payload, is_payload);
  if (is_payload && plane.tasks_to_confirm == 0) {
    plane.payload_start = task.start;
    plane.tasks_to_confirm = confirming_tasks;
    return true;
  }
  if (plane.tasks_to_confirm == 0) return false;
  if ((is_payload && follows_payload) || --plane.tasks_to_confirm > 0) return true;
  const Interval whole{plane.payload_start, task.end() - plane.payload_start};
  plane.transit += static_cast<double>(whole.duration);
  if (whole.duration > kRetransmission) transfers_.retransmissions.add(whole);
  return true;
}

void CollectiveSplitter::add_traffic(const Event& transfer, bool is_computing) {
  constexpr double kAlignment = 512;
  const bool is_unaligned = transfer.amount > kAlignment && std::fmod(transfer.amount, kAlignment) != 0;
  if (is_unaligned) transfers_.unaligned_transfers.add(transfer.interval());
  // A small transfer's speed shows only its latency.
  if (transfer.amount < Analysis::kSmallPacket) return;
  if (is_computing) transfers_.longest_during_kernels.keep_longer(transfer.interval());
  for (Traffic* traffic : {is_computing ? &transfers_.during_kernels : &transfers_.alone,
                           is_unaligned ? &transfers_.unaligned : &transfers_.aligned}) {
    traffic->bytes += transfer.amount;
    traffic->time += static_cast<double>(transfer.duration);
  }
}

void CollectiveSplitter::close(const Open& open) {
  if (open.planes.empty()) return;
  // A trace does not mark the main plane. The planes before it only copy within the chip, and so never wait.
  const auto waits = std::ranges::find_if(open.planes, [](const auto& entry) { return entry.second.has_wait; });
  const Plane& main = (waits == open.planes.end() ? open.planes.begin() : waits)->second;
  open.sums->split_time += static_cast<double>(open.interval.duration);
  open.sums->transit += main.transit;
  open.sums->waiting += main.waiting;
  const auto latest = std::ranges::max_element(open.waits, {}, [](const auto& entry) { return entry.second.time; });
  if (latest != open.waits.end()) transfers_.late_peers[latest->first] += latest->second;
}

void CollectiveSplitter::finish() {
  transfers_.groups = std::ssize(by_group_);
  for (const auto& [group, open] : std::exchange(by_group_, {})) close(open);
}

}  // namespace sinew::profile
