#include "data/videos.h"

#include "data/clips.h"

namespace sinew::data {
namespace {

constexpr std::size_t kMostOpen = 32;
/// This limits the frames in all open videos, whose indices take about 40 bytes a frame.
constexpr Index kMostIndexed = 4'000'000;

}  // namespace

Image Videos::frame(const Path& file, const Clip& clip, Index row, double time, Decoder& decoder) {
  Video video = take(file);
  Image image = blaming(file, [&] { return decoder.decode(*video, frame_of_row(*video, clip, row, time)); });
  give_back(file, std::move(video));
  return image;
}

Video Videos::take(const Path& file) {
  {
    const std::scoped_lock lock(mutex_);
    const auto found =
        std::ranges::find_if(idle_, [&](const auto& open) { return open.first.native() == file.native(); });
    if (found != idle_.end()) {
      Video video = std::move(found->second);
      idle_.erase(found);
      idle_frames_ -= video->frames();
      return video;
    }
  }
  return open_video(file);
}

void Videos::give_back(const Path& file, Video video) {
  const std::scoped_lock lock(mutex_);
  idle_frames_ += video->frames();
  idle_.emplace_front(file, std::move(video));
  while (idle_.size() > kMostOpen || (idle_.size() > 1 && idle_frames_ > kMostIndexed)) {
    idle_frames_ -= idle_.back().second->frames();
    idle_.pop_back();
  }
}

}  // namespace sinew::data
