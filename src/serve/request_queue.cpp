#include "serve/request_queue.h"

#include "formats/image/image.h"

namespace sinew::serve {
namespace {

/// An observation with more pixels than one 4K frame takes long enough to decode that other robots would notice.
constexpr double kLargePixels = 1 << 23;

double pixels_in(const Message& value) {
  double pixels = 0;
  if (const auto* map = value.as<Message::Map>()) {
    for (const Message::Member& member : *map) pixels += pixels_in(member.value);
  } else if (const auto* list = value.as<Message::List>()) {
    for (const Message& item : *list) pixels += pixels_in(item);
  } else if (const auto* array = value.as<Array>()) {
    pixels = static_cast<double>(array->count()) / 3;
  } else if (const auto* bytes = value.as<Message::Bytes>()) {
    // A JPEG decoder skips junk between segments, so a file whose size cannot be seen may be of any size.
    const Size unknown = bytes->view.starts_with("\xff\xd8") ? Size{kMaxImageSide, kMaxImageSide} : Size();
    const Size size = peek_image_size(bytes->view).value_or(unknown);
    pixels = static_cast<double>(size.width) * static_cast<double>(size.height);
  }
  return pixels;
}

}  // namespace

std::optional<std::string> RequestQueue::submit(std::shared_ptr<Job> job) {
  const bool is_large = pixels_in(job->observation) / static_cast<double>(job->size()) > kLargePixels;
  {
    const std::scoped_lock lock(mutex_);
    if (is_draining_) return "the server is shutting down";
    // Drop the requests of disconnected clients, so that they do not fill the queue.
    for (std::deque<Waiting>* line : {&usual_, &large_}) {
      std::erase_if(*line, [&](const Waiting& waiting) {
        const bool is_gone = waiting.next == 0 && waiting.job->is_abandoned;
        if (is_gone) metrics_.count(Outcome::abandoned);
        return is_gone;
      });
    }
    std::deque<Waiting>& line = is_large ? large_ : usual_;
    if (std::ssize(line) >= max_waiting_) {
      return fmt::format("the server is busy: {} requests are waiting, the limit set by --max-queue", max_waiting_);
    }
    line.push_back({std::move(job)});
    metrics_.set_waiting(std::ssize(usual_) + std::ssize(large_));
  }
  (is_large ? large_changed_ : usual_changed_).notify_one();
  return std::nullopt;
}

void RequestQueue::drain(std::function<void()> on_drained) {
  const std::scoped_lock lock(mutex_);
  is_draining_ = true;
  on_drained_ = std::move(on_drained);
  large_changed_.notify_one();
}

std::shared_ptr<Item> RequestQueue::take_from(std::deque<Waiting>& line) {
  auto [job, index] = std::move(line.front());
  line.pop_front();
  if (index + 1 < job->size()) line.push_back({job, index + 1});
  metrics_.set_waiting(std::ssize(usual_) + std::ssize(large_));
  return std::make_shared<Item>(Item{std::move(job), index});
}

Batch RequestQueue::take_batch(Index most) {
  std::unique_lock lock(mutex_);
  usual_changed_.wait(lock, [&] { return large_are_drained_ || passed_on_ || !usual_.empty(); });
  Batch batch;
  if (passed_on_) batch.push_back(std::exchange(passed_on_, nullptr));
  while (std::ssize(batch) < most && !usual_.empty()) batch.push_back(take_from(usual_));
  if (batch.empty() && on_drained_) on_drained_();
  return batch;
}

std::shared_ptr<Item> RequestQueue::take_large() {
  std::unique_lock lock(mutex_);
  large_changed_.wait(lock, [&] { return is_draining_ || !large_.empty(); });
  if (!large_.empty()) return take_from(large_);
  large_are_drained_ = true;
  usual_changed_.notify_one();
  return nullptr;
}

void RequestQueue::pass_on(std::shared_ptr<Item> large) {
  const std::scoped_lock lock(mutex_);
  passed_on_ = std::move(large);
  usual_changed_.notify_one();
}

}  // namespace sinew::serve
