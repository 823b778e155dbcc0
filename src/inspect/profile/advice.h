#pragma once

#include "inspect/profile/analysis.h"

namespace sinew::profile {

struct Advice {
  std::string rule;
  double saving = 0;  ///< An estimate, in nanoseconds of the whole profile.
  std::string evidence;
  std::string remedy;
};

/// The largest saving first.
std::vector<Advice> advise(const Analysis& analysis);

struct SlowRank {
  const Analysis* rank;
  double lead;  ///< How much longer it works than the mean of the others.
};

/// Among those with the same role and steps, the one that the others wait for.
std::optional<SlowRank> slow_rank(std::span<const Analysis> ranks);

struct SlowLink {
  const Analysis* rank;
  Link link;
  double bandwidth;  ///< Both in bytes a nanosecond.
  double usual;
  double loss;
};

/// Against the median of its type, among the links that carry as much.
std::optional<SlowLink> slow_link(std::span<const Analysis> ranks);

/// On what lies between the ranks.
std::vector<Advice> advise_on_cluster(std::span<const Analysis> ranks);

}  // namespace sinew::profile
