// The commands. Results go to standard output, and progress and warnings to standard error.
#pragma once

#include <cstdint>
#include <string>

#include "sinew/policy.h"

namespace sinew::cli {

struct Arguments {
  std::string checkpoint;
  Options options;
  bool json = false;

  std::string observation;
  std::string noise;
  std::uint64_t seed = 0;
  std::string output;
  std::string plot;
  std::string images = "model-view";

  int runs = 10;
  int warmup = 1;
};

void infer(const Arguments& arguments);
void bench(const Arguments& arguments);
void info(const Arguments& arguments);

}  // namespace sinew::cli
