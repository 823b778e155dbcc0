#include "serve/recorder.h"

#include <fmt/chrono.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "formats/image/image.h"
#include "formats/npy.h"

namespace sinew::serve {
namespace {

using Document = nlohmann::ordered_json;

constexpr int kVersion = 1;
constexpr std::size_t kMaxWaiting = 32;
constexpr Index kMaxWaitingBytes = 256 * kMiB;

Index image_bytes(const Record& record) {
  if (!record.query) return 0;
  Index bytes = 0;
  for (const auto& [camera, image] : record.query->observation.images) bytes += std::ssize(image.rgb);
  return bytes;
}

void write_json(const Path& file, const Document& document) {
  write_file(file, document.dump(2, ' ', false, Document::error_handler_t::replace) + "\n");
}

/// The image files are numbered, because camera names come from the client and are not safe as file names.
void write_observation(const Path& folder, const Observation& observation) {
  Document document;
  if (observation.prompt) document["prompt"] = *observation.prompt;
  if (!observation.embodiment.empty()) document["embodiment"] = observation.embodiment;
  document["state"] =
      observation.state_groups.empty() ? Document(observation.state) : Document(observation.state_groups);
  Document& images = document["images"] = Document::object();
  for (const auto& [camera, image] : observation.images) {
    const std::string name = fmt::format("camera-{}.png", images.size());
    write_file(folder / name, encode_png(image));
    images[camera] = name;
  }
  write_json(folder / "observation.json", document);
}

Document to_json(const Continuation& rtc, Index action_dim) {
  Document document = {{"delay", rtc.delay}};
  if (rtc.mode) document["mode"] = *rtc.mode;
  if (rtc.execution_horizon) document["execution_horizon"] = *rtc.execution_horizon;
  if (rtc.schedule) document["schedule"] = *rtc.schedule;
  if (rtc.max_guidance_weight) document["max_guidance_weight"] = *rtc.max_guidance_weight;
  for (auto row = rtc.remaining.begin(); row != rtc.remaining.end(); row += action_dim) {
    document["remaining"].push_back(std::vector(row, row + action_dim));
  }
  return document;
}

}  // namespace

void Recorder::prepare_folder(const Path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error || !is_folder(folder)) {
    fail_in(folder, "cannot record there: {}", error ? error.message() : "it is not a folder");
  }
  if (access(folder.c_str(), W_OK) != 0) fail_in(folder, "cannot record there: it is not writable");
}

Recorder::Recorder(const Path& folder, const Checkpoint& checkpoint, std::vector<std::string> flags, WarnOnce& warn)
    : folder_(std::filesystem::absolute(folder)),
      checkpoint_(checkpoint),
      flags_(std::move(flags)),
      warn_(warn),
      thread_([this] { work(); }) {}

Recorder::~Recorder() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

std::string Recorder::next_name() {
  const auto now = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
  return fmt::format("{:%Y%m%dT%H%M%S}Z-{}-{:06}", now, getpid(), count_++);
}

void Recorder::add(Record record) {
  std::string name = next_name();
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return waiting_.size() < kMaxWaiting && waiting_bytes_ < kMaxWaitingBytes; });
  waiting_bytes_ += image_bytes(record);
  waiting_.emplace_back(std::move(name), std::move(record));
  changed_.notify_all();
}

void Recorder::write_now(const Record& record) { write_or_warn(next_name(), record); }

void Recorder::work() {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return is_closing_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    const auto [name, record] = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    write_or_warn(name, record);
    lock.lock();
    waiting_bytes_ -= image_bytes(record);
    changed_.notify_all();
  }
}

void Recorder::write_or_warn(const std::string& name, const Record& record) {
  // A full disk must not stop the robot.
  try {
    write(name, record);
  } catch (const std::exception& error) {
    warn_(fmt::format("a request was not recorded: {}", replace_all(error.what(), name, "*")));
    std::error_code ignored;
    std::filesystem::remove_all(folder_ / (name + ".partial"), ignored);
  }
}

void Recorder::write(const std::string& name, const Record& record) const {
  const Path folder = folder_ / (name + ".partial");
  std::filesystem::create_directory(folder);
  Document summary = {{"version", kVersion}, {"sinew", SINEW_VERSION}, {"client", record.client}};
  summary["error"] = record.actions ? Document() : Document(record.error);
  if (record.actions) {
    write_npy(folder / "actions.npy", {{record.actions->horizon, record.actions->dim}, record.actions->values});
  }
  if (record.query) {
    std::vector<std::string> replay = {"sinew", "infer"};
    replay.insert(replay.end(), flags_.begin(), flags_.end());
    const auto given_as = [&](const char* flag, const char* file) {
      replay.insert(replay.end(), {flag, file});
      return folder / file;
    };
    given_as("--observation", "observation.json");
    write_observation(folder, record.query->observation);
    const Sampling& sampling = record.query->sampling;
    if (!sampling.noise.empty()) {
      write_npy(given_as("--noise", "noise.npy"), {checkpoint_.model.noise_dims(), sampling.noise});
    }
    if (!sampling.rtc.remaining.empty()) {
      write_json(given_as("--rtc", "rtc.json"), to_json(sampling.rtc, checkpoint_.processing.action_dim));
    }
    summary["replay"] = replay;
  }
  write_json(folder / "record.json", summary);
  std::filesystem::rename(folder, folder_ / name);
}

}  // namespace sinew::serve
