#pragma once

#include <chrono>
#include <future>
#include <span>

#include "base/file.h"
#include "trace/session.h"

namespace sinew::trace {

/// Returns the time in nanoseconds, on a clock that all processes of a host share.
inline std::int64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

constexpr std::string_view kTraceExtension = ".trace.json";

/// Sinew's own profiler. It streams a Chrome trace with one event on each line. Another thread formats the kernel
/// events, because formatting one takes longer than a small kernel runs.
class Recorder final : public Tool {
 public:
  struct Contents {
    bool host, device, shapes, modules, flops, memory, stacks;
  };

  /// One run of a graph.
  struct Kernels {
    std::vector<std::int64_t> times;      ///< The time before the first kernel, and after each.
    std::vector<std::string_view> types;  ///< These must point to static strings.
    std::vector<std::string> details;     ///< This is empty, or holds the members of a JSON object for each kernel.
  };

  Recorder(const ToolSettings& settings, std::string_view role, Index rank);

  void open(const Path& output) override;
  void record() override;
  void close() override;
  void begin(std::string name) override;
  void end() override;
  bool has_room(Index steps) override;
  Recorder* recorder() override { return this; }

  const Contents contents;
  /// Says how the policy runs, as the members of a JSON object. Each file takes one description.
  void describe(std::string_view members);
  bool has_description() const { return has_description_; }
  void add_kernels(Kernels kernels);
  void add_module(std::string_view name, std::int64_t start, std::int64_t end);
  void add_memory(std::int64_t time, Index allocated, Index reserved);

 private:
  struct Batch {
    std::string text;
    std::vector<Kernels> runs;
    Index kernels = 0;
    std::int64_t start = now();
  };

  void write(Batch batch) const;
  void finish_writing();
  void add_span(std::string& text, std::string_view category, std::string_view name, std::int64_t start,
                std::int64_t end, std::string_view details = "") const;
  Path partial() const { return output_.string() + ".partial"; }

  std::string process_;
  std::string place_;  ///< The JSON for the process and thread ids, which every event repeats.
  Path output_;
  std::optional<File> file_;
  Batch batch_;
  bool has_description_ = false;
  std::vector<std::pair<std::string, std::int64_t>> open_spans_;
  /// This member is last, so that the writer ends before the members that it uses are destroyed.
  std::future<void> writing_;
};

/// Merges several of Sinew's traces into one, and removes the parts.
void join_traces(std::span<const Path> parts, const Path& whole);

}  // namespace sinew::trace
