#include "base/cores.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <map>
#include <sstream>
#include <thread>
#include <vector>

namespace sinew {
namespace {

constexpr long kNoLimit = std::numeric_limits<int>::max();

/// Returns the file's first line, or "" if the file does not exist.
std::string first_line(const Path& file) {
  std::ifstream stream(file);
  std::string line;
  std::getline(stream, line);
  return line;
}

/// Returns a cgroup's CPU quota in cores. It rounds down, because one thread too many gets the whole process throttled.
long quota_in(const Path& group) {
  std::string text = first_line(group / "cpu.max");
  if (text.empty()) text = first_line(group / "cpu.cfs_quota_us") + " " + first_line(group / "cpu.cfs_period_us");
  long quota = 0;
  long period = 0;
  std::istringstream(text) >> quota >> period;
  return quota > 0 && period > 0 ? quota / period : kNoLimit;
}

/// A cgroup is limited by every cgroup above it. In a container, the mount's root may be the process's own cgroup.
long lowest_quota(const Path& root) {
  long lowest = kNoLimit;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    Path group = root / "sys/fs/cgroup" / (controllers.empty() ? "." : "cpu");
    lowest = std::min(lowest, quota_in(group));
    for (const Path& part : Path(path).relative_path()) lowest = std::min(lowest, quota_in(group /= part));
  }
  return lowest;
}

}  // namespace

std::vector<std::vector<int>> physical_cores(std::span<const int> cpus, const Path& root) {
  std::map<std::string, std::size_t> numbers;
  std::vector<std::vector<int>> cores;
  for (const int cpu : cpus) {
    const std::string siblings =
        first_line(root / fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    const auto [core, is_new] = numbers.try_emplace(siblings.empty() ? std::to_string(cpu) : siblings, cores.size());
    (is_new ? cores.emplace_back() : cores[core->second]).push_back(cpu);
  }
  return cores;
}

int count_cores(std::span<const int> cpus, const Path& root) {
  return static_cast<int>(std::max(1L, std::min<long>(std::ssize(physical_cores(cpus, root)), lowest_quota(root))));
}

double busy_seconds(std::span<const int> cpus, const Path& root) {
  std::ifstream stat(root / "proc/stat");
  double ticks = 0;
  for (std::string line; std::getline(stat, line);) {
    std::istringstream fields(line);
    std::string name;
    fields >> name;
    if (std::ranges::none_of(cpus, [&](int cpu) { return name == fmt::format("cpu{}", cpu); })) continue;
    // The fields are user, nice, system, idle, iowait, irq, softirq and steal.
    for (const bool is_busy : {true, true, true, false, false, true, true, true}) {
      double count = 0;
      fields >> count;
      if (is_busy) ticks += count;
    }
  }
  return ticks / static_cast<double>(sysconf(_SC_CLK_TCK));
}

int available_cores() { return count_cores(allowed_cpus(), "/"); }

void pin_thread(pthread_t thread, std::span<const int> cpus) {
  cpu_set_t set{};
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  pthread_setaffinity_np(thread, sizeof set, &set);
}

std::vector<int> allowed_cpus() {
  cpu_set_t allowed;
  const bool is_known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  std::vector<int> cpus;
  for (int cpu = 0; cpu < (is_known ? CPU_SETSIZE : static_cast<int>(std::thread::hardware_concurrency())); ++cpu) {
    if (!is_known || CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus;
}

}  // namespace sinew
