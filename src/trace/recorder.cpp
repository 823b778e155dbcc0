#include "trace/recorder.h"

#include <fcntl.h>
#include <unistd.h>

#include <charconv>
#include <fstream>

#include "base/text.h"

namespace sinew::trace {
namespace {

// python/sinew_sim/tracing.py writes the same format. Each event's line starts with a comma, except for the first.
constexpr std::string_view kHeader = R"({"sinew":{"version":1},"displayTimeUnit":"ms","traceEvents":[)"
                                     "\n";
constexpr std::string_view kFooter = "]}\n";

// A batch is written after the step in which it reaches either of these limits.
constexpr Index kBatchKernels = 16'384;
constexpr std::int64_t kBatchNanoseconds = 250'000'000;

Recorder::Contents contents_of(const ToolSettings& settings) {
  const auto has = [all = settings.all_contents()](std::string_view content) { return is_one_of(content, all); };
  return {has("host"), has("device"), has("shapes"), has("modules"), has("flops"), has("memory"), has("stacks")};
}

void add_time(std::string& text, std::int64_t nanoseconds) {
  // Adding 1000 keeps the fraction's leading zeros, and the point then overwrites the extra digit.
  std::array<char, 32> digits{};
  char* point = std::to_chars(digits.begin(), digits.end(), nanoseconds / 1000).ptr;
  char* end = std::to_chars(point, digits.end(), 1000 + nanoseconds % 1000).ptr;
  *point = '.';
  text.append(digits.data(), end);
}

}  // namespace

Recorder::Recorder(const ToolSettings& settings, std::string_view role, Index rank)
    : contents(contents_of(settings)),
      process_(fmt::format("{}, rank {}", role, rank)),
      place_(fmt::format(R"("pid":{},"tid":1)", getpid())) {}

void Recorder::open(const Path& output) { output_ = output.string().append(kTraceExtension); }

void Recorder::record() {
  file_.emplace(partial(), O_WRONLY | O_CREAT | O_TRUNC);
  batch_ = {};
  has_description_ = false;
  batch_.text = fmt::format(R"({0}{{"ph":"M","name":"process_name",{1},"args":{{"name":"{2}"}}}})"
                            "\n"
                            R"(,{{"ph":"M","name":"thread_name",{1},"args":{{"name":"engine"}}}})"
                            "\n",
                            kHeader, place_, process_);
}

void Recorder::close() {
  finish_writing();
  if (!file_) return;
  write(std::exchange(batch_, {}));
  file_->write(kFooter);
  file_.reset();
  std::filesystem::rename(partial(), output_);
}

bool Recorder::has_room(Index /*steps*/) {
  if (batch_.kernels < kBatchKernels && now() - batch_.start < kBatchNanoseconds) return true;
  finish_writing();
  writing_ = std::async(std::launch::async, &Recorder::write, this, std::exchange(batch_, {}));
  return true;
}

void Recorder::finish_writing() {
  if (writing_.valid()) writing_.get();
}

void Recorder::write(Batch batch) const {
  for (const auto& [times, types, details] : batch.runs) {
    for (std::size_t i = 0; i < types.size(); ++i) {
      add_span(batch.text, "kernel", types[i], times[i], times[i + 1],
               details.empty() ? std::string_view() : details[i]);
    }
  }
  if (file_) file_->write(batch.text);
}

void Recorder::add_span(std::string& text, std::string_view category, std::string_view name, std::int64_t start,
                        std::int64_t end, std::string_view details) const {
  text.append(R"(,{"ph":"X","cat":")").append(category).append(R"(","name":")").append(name).append(R"(",)");
  text.append(place_).append(R"(,"ts":)");
  add_time(text, start);
  text += R"(,"dur":)";
  add_time(text, end - start);
  if (!details.empty()) text.append(R"(,"args":{)").append(details) += '}';
  text += "}\n";
}

void Recorder::begin(std::string name) { open_spans_.emplace_back(std::move(name), now()); }

void Recorder::end() {
  const auto& [name, start] = open_spans_.back();
  if (contents.host || open_spans_.size() == 1) add_span(batch_.text, "user_annotation", name, start, now());
  open_spans_.pop_back();
}

void Recorder::describe(std::string_view members) {
  has_description_ = true;
  batch_.text += fmt::format(R"(,{{"ph":"M","name":"sinew_engine",{},"args":{{"sinew_engine":{{{}}}}}}})"
                             "\n",
                             place_, members);
}

void Recorder::add_kernels(Kernels kernels) {
  batch_.kernels += std::ssize(kernels.types);
  batch_.runs.push_back(std::move(kernels));
}

void Recorder::add_module(std::string_view name, std::int64_t start, std::int64_t end) {
  add_span(batch_.text, "stack", name, start, end);
}

void Recorder::add_memory(std::int64_t time, Index allocated, Index reserved) {
  batch_.text +=
      fmt::format(R"(,{{"ph":"C","name":"[memory]",{},"args":{{"Total Allocated":{},"Total Reserved":{}}},"ts":)",
                  place_, allocated, reserved);
  add_time(batch_.text, time);
  batch_.text += "}\n";
}

void join_traces(std::span<const Path> parts, const Path& whole) {
  if (parts.empty()) return;
  write_file(whole, [&](const File& file) {
    std::string text(kHeader);
    for (const Path& part : parts) {
      std::ifstream lines(part);
      std::string line;
      std::getline(lines, line);
      if (&part != parts.data()) text += ',';
      while (std::getline(lines, line) && !line.starts_with(']')) {
        text.append(line) += '\n';
        if (std::ssize(text) > kMiB) file.write(std::exchange(text, {}));
      }
      if (!lines) fail_in(part, "cannot be read to its end");
    }
    file.write(text.append(kFooter));
  });
  for (const Path& part : parts) std::filesystem::remove(part);
}

}  // namespace sinew::trace
