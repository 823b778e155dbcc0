// The commands. Results go to standard output, and progress and warnings to standard error.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "graph/ops.h"
#include "serve/settings.h"
#include "sinew/policy.h"

namespace sinew::cli {

struct Arguments {
  std::vector<std::string> words;  ///< As they were typed.
  bool is_in_python = false;

  std::string checkpoint;
  Options options;
  bool json = false;

  std::string observation;
  std::string noise;
  std::uint64_t seed = 0;
  std::string rtc;
  std::string output;
  std::string plot;
  std::string images = "model-view";

  int runs = 10;
  int warmup = 1;
  bool moving_state = false;
  bool incremental = false;

  std::vector<graph::Precision> precisions;  ///< For kernels. Empty: those that the CPU has instructions for.
  std::string shape;
  std::string layer;

  std::vector<std::string> observations;
  std::optional<double> tolerance;

  serve::Settings server;

  std::string examined_device;  ///< Empty: all.
  std::string python;
  std::map<std::string, std::string> build_flags;
};

void infer(const Arguments& arguments);
void bench(const Arguments& arguments);
void bench_kernels(const Arguments& arguments);
/// These two say whether it passed.
bool verify(const Arguments& arguments);
bool doctor(const Arguments& arguments);
void run_server(const Arguments& arguments);
void info(const Arguments& arguments);
void build_torch(const Arguments& arguments);

}  // namespace sinew::cli
