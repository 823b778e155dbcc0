#include "trace/recorder.h"

#include <fcntl.h>
#include <unistd.h>

#include <charconv>
#include <fstream>

#include "base/text.h"

namespace sinew::trace {
namespace {

// python/sinew_sim/tracing.py writes the same. A comma starts the line of each event but the first.
constexpr std::string_view kHeader = R"({"sinew":{"version":1},"displayTimeUnit":"ms","traceEvents":[)"
                                     "\n";
constexpr std::string_view kFooter = "]}\n";

Recorder::Contents contents_of(const ToolSettings& settings) {
  const auto has = [all = settings.all_contents()](std::string_view content) { return is_one_of(content, all); };
  return {has("host"), has("device"), has("shapes"), has("modules"), has("flops"), has("memory")};
}

}  // namespace

Recorder::Recorder(const ToolSettings& settings, std::string_view role, Index rank)
    : contents(contents_of(settings)),
      process_(fmt::format("{}, rank {}", role, rank)),
      place_(fmt::format(R"("pid":{},"tid":1)", getpid())) {}

void Recorder::open(const Path& output) { output_ = output.string().append(kTraceExtension); }

void Recorder::record() {
  file_.emplace(partial(), O_WRONLY | O_CREAT | O_TRUNC);
  text_.assign(kHeader);
  text_ += fmt::format(R"({{"ph":"M","name":"process_name",{0},"args":{{"name":"{1}"}}}})"
                       "\n"
                       R"(,{{"ph":"M","name":"thread_name",{0},"args":{{"name":"engine"}}}})"
                       "\n",
                       place_, process_);
}

void Recorder::close() {
  if (!file_) return;
  file_->write(text_.append(kFooter));
  file_.reset();
  std::filesystem::rename(partial(), output_);
}

bool Recorder::has_room(Index /*steps*/) {
  if (file_) file_->write(text_);
  text_.clear();
  return true;
}

void Recorder::add_time(std::int64_t nanoseconds) {
  // With a leading 1, so that the thousandths keep their zeros.
  std::array<char, 32> digits{};
  char* point = std::to_chars(digits.begin(), digits.end(), nanoseconds / 1000).ptr;
  char* end = std::to_chars(point, digits.end(), 1000 + nanoseconds % 1000).ptr;
  *point = '.';
  text_.append(digits.data(), end);
}

void Recorder::add_span(std::string_view category, std::string_view name, std::int64_t start, std::int64_t end) {
  text_.append(R"(,{"ph":"X","cat":")").append(category).append(R"(","name":")").append(name).append(R"(",)");
  text_.append(place_).append(R"(,"ts":)");
  add_time(start);
  text_ += R"(,"dur":)";
  add_time(end - start);
}

void Recorder::begin(std::string name) { open_spans_.emplace_back(std::move(name), now()); }

void Recorder::end() {
  const auto& [name, start] = open_spans_.back();
  if (contents.host || open_spans_.size() == 1) {
    add_span("user_annotation", name, start, now());
    text_ += "}\n";
  }
  open_spans_.pop_back();
}

void Recorder::add_kernel(std::string_view type, std::int64_t start, std::int64_t end, std::string_view details) {
  add_span("kernel", type, start, end);
  if (!details.empty()) text_.append(R"(,"args":{)").append(details) += '}';
  text_ += "}\n";
}

void Recorder::add_memory(std::int64_t time, Index allocated, Index reserved) {
  text_ += fmt::format(R"(,{{"ph":"C","name":"[memory]",{},"args":{{"Total Allocated":{},"Total Reserved":{}}},"ts":)",
                       place_, allocated, reserved);
  add_time(time);
  text_ += "}\n";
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
