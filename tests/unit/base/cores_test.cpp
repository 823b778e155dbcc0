#include "base/cores.h"

#include "support/files.h"

namespace sinew::testing {
namespace {

/// The mock system has eight cores, each with two threads: CPU n and CPU n + 8.
class Cores : public ::testing::Test {
 protected:
  Cores() {
    for (int cpu = 0; cpu < 16; ++cpu) {
      all.push_back(cpu);
      write(fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu),
            fmt::format("{},{}", cpu % 8, cpu % 8 + 8));
    }
  }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root.folder() / name).parent_path());
    root.write(name.c_str(), text + "\n");
  }

  int count(const std::vector<int>& cpus) const { return count_cores(cpus, root.folder()); }

  Scratch root;
  std::vector<int> all;
};

TEST_F(Cores, CountsPhysicalOnesWithinTheAffinity) {
  EXPECT_EQ(count(all), 8);
  EXPECT_EQ(count({0, 8, 1}), 2);
  EXPECT_EQ(count({20, 21, 22}), 3) << "with no topology, each CPU is a core";
}

TEST_F(Cores, AreBusyUnlessTheyIdleOrWaitForTheDisk) {
  EXPECT_EQ(busy_seconds(all, root.folder()), 0);
  write("proc/stat",
        "cpu  9000 9000 9000 9000 9000 9000 9000 9000 0 0\n"
        "cpu1 100 200 300 5000 7000 10 20 70 40 0\n"
        "cpu10 1000 0 0 5000 0 0 0 0 0 0\n"
        "intr 12345 1");
  EXPECT_DOUBLE_EQ(busy_seconds(std::vector{1}, root.folder()), 7);
  EXPECT_DOUBLE_EQ(busy_seconds(all, root.folder()), 17);
}

TEST_F(Cores, HeedsTheLowestQuotaOfCgroupsV2) {
  write("proc/self/cgroup", "0::/pod/robot");
  write("sys/fs/cgroup/pod/robot/cpu.max", "max 100000");
  EXPECT_EQ(count(all), 8);
  write("sys/fs/cgroup/pod/cpu.max", "350000 100000");
  EXPECT_EQ(count(all), 3);
  write("sys/fs/cgroup/cpu.max", "5000 10000");
  EXPECT_EQ(count(all), 1);
}

TEST_F(Cores, HeedsTheQuotaOfCgroupsV1) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1\n0::/");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(count(all), 8);
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000");
  EXPECT_EQ(count(all), 4);
}

}  // namespace
}  // namespace sinew::testing
