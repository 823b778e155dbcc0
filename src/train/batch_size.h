#pragma once

#include "train/learner.h"
#include "train/objective.h"

namespace sinew::train {

struct BatchTrial {
  Index size;
  double samples_per_second;
};

/// Times the batches that fit into every rank's memory, from one sample up. With a total batch, only its divisors.
std::vector<BatchTrial> try_batch_sizes(const Job& job, Objective& objective, const Learner& learner);

}  // namespace sinew::train
