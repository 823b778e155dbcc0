#pragma once

#include <memory>
#include <string>

#include "processing/alarms.h"

namespace sinew::serve {

enum class Stage : std::uint8_t { receive, decode, queue, prepare, vision, prefix, denoising, model, finish, total };
enum class Outcome : std::uint8_t { ok, invalid, refused, unauthorized, abandoned };

/// Collects the metrics that /metrics shows. It is thread-safe.
class Metrics {
 public:
  explicit Metrics(const Alarms& alarms);
  ~Metrics();

  void time(Stage stage, double seconds);
  void count(Outcome outcome);
  void count_warned();
  void count_batch(Index observations);
  void set_connections(Index count);
  void set_waiting(Index requests);

  /// Returns the metrics in Prometheus's text format.
  std::string text();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sinew::serve
