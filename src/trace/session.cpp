#include "trace/session.h"

#include <atomic>
#include <utility>

namespace sinew::trace {
namespace {

std::atomic<Session*> current;
thread_local Session* recording = nullptr;

}  // namespace

Session::Session(Settings settings, std::unique_ptr<Tool> tool, Path stem, Index first_step, Reporter reporter)
    : settings_(std::move(settings)),
      tool_(std::move(tool)),
      stem_(std::move(stem)),
      reporter_(std::move(reporter)),
      step_(first_step) {
  current = this;
}

Session::~Session() {
  end_steps();
  current = nullptr;
}

template <class Work>
void Session::guarded(const Work& work) noexcept {
  try {
    if (!has_failed_) work();
  } catch (const std::exception& error) {
    has_failed_ = true;
    recording = nullptr;
    reporter_.warn(std::string("profiling has stopped: ") + error.what());
  }
}

void Session::begin_step() {
  action_ = settings_.action_at(step_);
  if (action_ == Action::none) return;
  if (!std::exchange(is_open_, true)) {
    tool_->open(fmt::format("{}-step{}", stem_.string(), settings_.first_recorded_from(step_)));
  }
  if (action_ == Action::warm_up) return;
  if (in_window_++ == 0) tool_->record();
  tool_->begin(fmt::format("ProfilerStep#{}", step_));
  recording = this;
}

void Session::end_step() {
  ++step_;
  if (std::exchange(recording, nullptr) == nullptr) return;
  tool_->end();
  if (action_ == Action::record_and_save || !tool_->has_room(in_window_)) close();
}

void Session::close() {
  if (std::exchange(is_open_, false)) tool_->close();
  in_window_ = 0;
}

Step::Step() {
  if (Session* session = current) session->guarded([&] { session->begin_step(); });
}

Step::~Step() {
  if (Session* session = current) session->guarded([&] { session->end_step(); });
}

Phase::Phase(std::string_view name) {
  if (Session* session = recording) session->guarded([&] { session->tool_->begin(fmt::format("Phase#{}", name)); });
}

Phase::~Phase() {
  if (Session* session = recording) session->guarded([&] { session->tool_->end(); });
}

bool has_session() { return current != nullptr; }

void end_steps() {
  if (Session* session = current) session->guarded([&] { session->close(); });
}

Recorder* active_recorder() { return recording != nullptr ? recording->tool_->recorder() : nullptr; }

}  // namespace sinew::trace
