#pragma once

#include "inspect/profile/analysis.h"

namespace sinew::profile {

/// Divides the time of Ascend's collectives into transit, waiting and idle time, as Huawei's profiler does: by the
/// tasks of one main plane. The other planes show whom a collective waited for while that one idled.
class CollectiveSplitter {
 public:
  explicit CollectiveSplitter(Transfers& transfers) : transfers_(transfers) {}

  /// Events must be added in time order, and `sums` must live until `finish`.
  void begin(const Event& collective, const Lane& lane, std::string_view type, Collective& sums);
  void add_task(const Event& task, const Lane& lane, bool is_computing);
  void finish();

 private:
  struct Plane {
    double transit = 0;
    double waiting = 0;
    bool has_wait = false;
    /// An RDMA transfer lasts from its first payload until the tasks that confirm it have ended.
    Nanoseconds payload_start = 0;
    int tasks_to_confirm = 0;
    bool follows_payload = false;
  };

  struct Open {
    Interval interval;
    Collective* sums;
    int confirming_tasks;
    std::map<Index, Plane> planes;
    std::map<Index, Tally> waits;
  };

  bool add_to_rdma(const Event& task, Plane& plane, int confirming_tasks);
  void add_traffic(const Event& transfer, bool is_computing);
  void close(const Open& open);

  Transfers& transfers_;
  std::map<std::string, Open> by_group_;
};

}  // namespace sinew::profile
