#include "serve/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "base/memory.h"

namespace sinew::serve {

using prometheus::Histogram;

struct Metrics::Impl {
  explicit Impl(const Alarms& alarms) : alarms(alarms) {
    const Histogram::BucketBoundaries bounds = {1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30};
    auto& times =
        prometheus::BuildHistogram().Name("sinew_stage_seconds").Help("The time of each stage").Register(registry);
    for (const char* stage :
         {"receive", "decode", "queue", "prepare", "vision", "prefix", "denoising", "model", "finish", "total"}) {
      stages.push_back(&times.Add({{"stage", stage}}, bounds));
    }
    auto& counts =
        prometheus::BuildCounter().Name("sinew_requests_total").Help("Requests, by how they ended").Register(registry);
    for (const char* outcome : {"ok", "invalid", "refused", "unauthorized", "abandoned"}) {
      outcomes.push_back(&counts.Add({{"outcome", outcome}}));
    }
  }

  prometheus::Gauge& gauge(const char* name, const char* help) {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add({});
  }

  const Alarms& alarms;
  std::mutex alarms_mutex;
  prometheus::Registry registry;
  prometheus::Family<prometheus::Counter>& alarm_counters =
      prometheus::BuildCounter().Name("sinew_alarms_total").Help("The guards' alarms, by check").Register(registry);
  std::vector<Histogram*> stages;
  std::vector<prometheus::Counter*> outcomes;
  Histogram& batches = prometheus::BuildHistogram()
                           .Name("sinew_batch_size")
                           .Help("Observations computed together")
                           .Register(registry)
                           .Add({}, Histogram::BucketBoundaries{1, 2, 4, 8, 16, 32});
  prometheus::Counter& warned =
      prometheus::BuildCounter()
          .Name("sinew_warned_observations_total")
          .Help("Observations with an absent camera, a truncated prompt, an alarm or the like")
          .Register(registry)
          .Add({});
  prometheus::Gauge& connections = gauge("sinew_connections", "Robots that are connected");
  prometheus::Gauge& waiting = gauge("sinew_waiting_requests", "Requests in the queue");
  prometheus::Gauge& memory = gauge("sinew_peak_resident_bytes", "The most memory that the process has held");
};

Metrics::Metrics(const Alarms& alarms) : impl_(std::make_unique<Impl>(alarms)) {}
Metrics::~Metrics() = default;

void Metrics::time(Stage stage, double seconds) { impl_->stages[static_cast<int>(stage)]->Observe(seconds); }
void Metrics::count(Outcome outcome) { impl_->outcomes[static_cast<int>(outcome)]->Increment(); }
void Metrics::count_warned() { impl_->warned.Increment(); }
void Metrics::count_batch(Index observations) { impl_->batches.Observe(static_cast<double>(observations)); }
void Metrics::set_connections(Index count) { impl_->connections.Set(static_cast<double>(count)); }
void Metrics::set_waiting(Index requests) { impl_->waiting.Set(static_cast<double>(requests)); }

std::string Metrics::text() {
  const std::scoped_lock lock(impl_->alarms_mutex);
  for (const auto& [check, count] : impl_->alarms.counts()) {
    prometheus::Counter& counter = impl_->alarm_counters.Add({{"check", check}});
    counter.Increment(static_cast<double>(count) - counter.Value());
  }
  impl_->memory.Set(static_cast<double>(peak_resident_bytes()));
  return prometheus::TextSerializer().Serialize(impl_->registry.Collect());
}

}  // namespace sinew::serve
