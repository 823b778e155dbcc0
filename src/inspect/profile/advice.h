#pragma once

#include "inspect/profile/analysis.h"

namespace sinew::profile {

struct Advice {
  std::string rule;
  double saving = 0;  ///< The saving is an estimate, in nanoseconds over the whole profile.
  std::string evidence;
  std::string remedy;
  Interval example;  ///< The timeline shows the fault at this time.
};

/// Returns the advice for one device, with the largest saving first.
std::vector<Advice> advise(const Analysis& analysis);

/// The sums over all types of collective. Returns nothing if the profile does not tell how their time divides.
std::optional<Collective> split_of_collectives(const Analysis& analysis);

struct SlowRank {
  const Analysis* rank;
  double lead;  ///< The other ranks wait this long for it, on average.
};

/// Finds the rank that the others wait for, among ranks with the same role and steps.
std::optional<SlowRank> slow_rank(std::span<const Analysis> ranks);

struct SlowLink {
  const Analysis* rank;
  Link link;
  double bandwidth;  ///< Both bandwidths are in bytes per nanosecond.
  double median_bandwidth;
  double excess_time;
};

/// Finds the link that loses the most time compared with the median link of its type. Links with little traffic are
/// ignored.
std::optional<SlowLink> slow_link(std::span<const Analysis> ranks);

/// Returns the advice that comes from comparing ranks and links.
std::vector<Advice> advise_on_cluster(std::span<const Analysis> ranks);

}  // namespace sinew::profile
