#include "backends/cpu/device.h"

#include "backends/cpu/backend.h"
#include "backends/cpu/linear_input.h"
#include "backends/cpu/peaks.h"
#include "backends/cpu/winograd.h"
#include "runtime/staged_runner.h"
#include "trace/session.h"

namespace sinew::cpu {
namespace {

class CpuDevice final : public Device, Roofline {
 public:
  explicit CpuDevice(const Options& options) : options_(options), kernels_(select_kernels(options.simd)) {}

  std::string arithmetic() const override { return std::string(kernels_.name); }
  std::string_view profiler() const override { return "sinew"; }

  std::unique_ptr<Runner> load(const RunnerSpec& spec) override {
    auto runner = std::make_unique<StagedRunner>(
        spec, compiler(), DeviceStatus{.threads = threads().threads(), .simd = arithmetic()}, &threads());
    if (trace::has_session()) runner->describe_calls(spec, *this);
    return runner;
  }

  Backend& compiler() override {
    if (backend_) return *backend_;
    return backend_.emplace(options_.threads, options_.simd,
                            WeightCache(options_.cache, {options_.on_warning, options_.on_progress}));
  }

  Roofline* roofline() override { return this; }

 private:
  bool is_accelerated(graph::Precision precision) const override { return kernels_.matmul(precision).beats_f32; }
  graph::Precision computed_in(graph::Precision precision) const override {
    return kernels_.matmul(precision).precision;
  }
  Work work_of(const graph::Graph& graph, const graph::Node& node) const override {
    if (!node.weights_precision()) return {kernels_.attention(precision_of(node)).matmul.precision};
    if (const auto own = winograd_precision(kernels_, graph, node)) return {*own, kWinogradShareOfWork};
    const auto [precision, terms] = arithmetic_of(kernels_, graph, node);
    return {precision, static_cast<double>(terms)};
  }
  Rate measure_peak(graph::Precision precision, double seconds, Rate earlier) override {
    return cpu::measure_peak(kernels_.matmul(precision), threads(), seconds, earlier);
  }
  double measure_bandwidth(double seconds) override { return cpu::measure_bandwidth(threads(), seconds); }
  ThreadPool& threads() override { return compiler().pool(); }

  Options options_;
  const Kernels& kernels_;
  std::optional<Backend> backend_;
};

}  // namespace

std::unique_ptr<Device> open_device(const Options& options) { return std::make_unique<CpuDevice>(options); }

std::vector<std::string_view> instruction_sets() {
  std::vector<std::string_view> names;
  for (const Kernels& kernels : supported_kernels()) names.push_back(kernels.name);
  return names;
}

}  // namespace sinew::cpu
