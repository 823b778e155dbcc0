#include "data/clips.h"

#include <ranges>

#include "base/shortage.h"

namespace sinew::data {
namespace {

Index nearest_frame(const raw::Video& video, double seconds) {
  const auto numbers = std::views::iota(Index{0}, Index{video.frames() - 1});
  const auto is_before = [&](Index frame) {
    return video.seconds_at(frame) + video.seconds_at(frame + 1) < 2 * seconds;
  };
  return std::ranges::partition_point(numbers, is_before) - numbers.begin();
}

struct Fault {
  Finding::Severity severity;
  const char* kind;
  std::string what;
};

Fault missing(const std::string& why) { return {Finding::error, "frames", "has missing frames: " + why}; }

/// LeRobot takes the frame at a row's timestamp, and Isaac-GR00T the one at its position. In a sound dataset, both are
/// the same. This class picks one of the two for an episode, and refuses it only if neither can be right.
class ClipPlacer {
 public:
  /// `times` holds the rows' timestamps, and is empty if those cannot be used.
  ClipPlacer(Clip& clip, const Episode& episode, std::vector<double> times, const raw::Video& video, double fps)
      : clip_(clip),
        length_(episode.length),
        has_gaps_(episode.has_gaps),
        times_(std::move(times)),
        video_(video),
        fps_(fps) {
    const Index last = video.frames() - 1;
    period_ = last > 0 && video.seconds_at(last) > 0 ? video.seconds_at(last) / static_cast<double>(last) : 1 / fps;
    clip.first_frame = nearest_frame(video, clip.from);
    end_ = clip.to ? nearest_frame(video, *clip.to - period_) + 1 : video.frames();
    last_used = clip.first_frame + length_ - 1;
  }

  /// `taken` is the frame at which the file's previous episode ends.
  std::optional<Fault> place(Index taken, bool is_by_position) {
    const double start = video_.seconds_at(clip_.first_frame);
    if (!(std::abs(start - clip_.from) < 0.45 * period_)) {
      return Fault{
          Finding::error, "timestamps",
          fmt::format("starts at the timestamp {:.4f} s, but the nearest frame is at {:.4f} s", clip_.from, start)};
    }
    const std::optional<Index> last_by_time = match_times();
    clip_.is_by_time = last_by_time && !is_by_position;
    if (last_by_time && clip_.is_by_time) last_used = *last_by_time;
    if (const std::optional<Fault> fault = check_extent(taken)) return fault;
    if (!last_by_time) return check_positions(is_by_position);
    return Fault{
        Finding::warning, "timestamps",
        fmt::format("has {} frames for {} rows, so each row takes the frame at its {}", spare() + length_, length_,
                    is_by_position ? "position, as in Isaac-GR00T, although its timestamp names another"
                                   : "timestamp, as in LeRobot")};
  }

  Index last_used = 0;

 private:
  Index spare() const { return end_ - clip_.first_frame - length_; }

  /// Returns the last row's frame if the timestamps name frames of the clip, and other ones than the positions do.
  std::optional<Index> match_times() const {
    bool differs = false;
    bool is_exact = true;
    bool repeats = false;
    Index before = clip_.first_frame - 1;
    for (Index row = 0; row < std::ssize(times_); ++row) {
      const double wanted = clip_.from + times_[row];
      const Index frame = nearest_frame(video_, wanted);
      const double error = std::abs(video_.seconds_at(frame) - wanted);
      if (!(error < 0.5 * period_) || frame < std::max(before, clip_.first_frame) || frame >= end_) return std::nullopt;
      differs |= frame != clip_.first_frame + row;
      is_exact &= error <= time_tolerance(times_[row]);
      repeats |= std::exchange(before, frame) == frame;
    }
    // LeRobot would refuse timestamps that are not exact, so those count only if the positions leave frames over.
    // Rows may share a frame only if the video has too few.
    return differs && (is_exact || spare() > 0) && (!repeats || spare() < 0) ? std::optional(before) : std::nullopt;
  }

  std::optional<Fault> check_extent(Index taken) const {
    if (last_used >= video_.frames()) {
      return missing(fmt::format("it needs {} frames, but the video has {} from its start on", length_,
                                 video_.frames() - clip_.first_frame));
    }
    if (!video_.holds(last_used)) return missing("the file is cut off");
    if (last_used >= end_) {
      return missing(fmt::format("it needs {} frames, but its part of the video has {}", length_, spare() + length_));
    }
    if (clip_.first_frame >= taken) return std::nullopt;
    return Fault{Finding::error, "timestamps",
                 fmt::format("starts at the timestamp {:.4f} s, {} frames before the episode before it ends",
                             clip_.from, taken - clip_.first_frame)};
  }

  std::optional<Fault> check_positions(bool is_by_position) const {
    const double start = video_.seconds_at(clip_.first_frame);
    double drift = std::abs(start - clip_.from);
    double from_zero = 0;
    double from_first = 0;
    for (Index row = 0; row < length_; ++row) {
      const double shown = video_.seconds_at(clip_.first_frame + row) - start;
      drift = std::max(drift, std::abs(shown - static_cast<double>(row) / fps_));
      // Timestamps that stand still, as a host's clock does in float32, say nothing about the frames.
      if (times_.empty() || times_.back() <= times_[0]) continue;
      from_zero = std::max(from_zero, std::abs(shown - times_[row]));
      from_first = std::max(from_first, std::abs(shown - (times_[row] - times_[0])));
    }
    const bool has_other_rate = drift * fps_ >= 0.5;
    const bool lacks_rows = has_gaps_ || std::min(from_zero, from_first) * fps_ >= 0.5;
    if (spare() > 0 && !is_by_position && (has_other_rate || lacks_rows)) {
      return Fault{
          Finding::error, "timestamps",
          fmt::format("has {} frames for {} rows, and their timestamps do not match; {}", length_ + spare(), length_,
                      has_other_rate ? "the video's rate is not the dataset's"
                                     : "rows were dropped, and nothing tells which frames were theirs")};
    }
    if (spare() > 0) {
      return Fault{Finding::warning, "frames",
                   fmt::format("has {} more frames than rows; the last are unused", spare())};
    }
    if (drift <= time_tolerance(0)) return std::nullopt;
    return Fault{Finding::warning, "timestamps",
                 fmt::format("has drifting timestamps, off by {:.4g} s; frames are taken by their index", drift)};
  }

  Clip& clip_;
  Index length_;
  bool has_gaps_;
  std::vector<double> times_;
  const raw::Video& video_;
  double fps_;
  double period_ = 0;  ///< The video shows a frame for this many seconds on average.
  Index end_ = 0;      ///< The clip ends before this frame.
};

}  // namespace

Index frame_of_row(const raw::Video& video, const Clip& clip, Index row, double time) {
  return clip.is_by_time ? nearest_frame(video, clip.from + time) : clip.first_frame + row;
}

void check_clips(Catalog& catalog, const Selection& selection, const Frames& frames, Index camera, Findings& findings,
                 const Reporter& reporter) {
  std::map<FileId, std::vector<Episode*>> by_file;
  for (Episode& episode : catalog.episodes) {
    if (episode.length != 0) by_file[episode.clips[camera].file].push_back(&episode);
  }
  const auto times_of = [&](const Episode& episode) {
    if (findings.faulty_episodes.contains(episode.number)) return std::vector<double>();
    std::vector<double> times = frames.times(frames.start_of(&episode - catalog.episodes.data()), episode.length);
    if (!std::ranges::all_of(times, [](double time) { return std::isfinite(time); })) times.clear();
    return times;
  };
  double done = 0;
  for (auto& [id, episodes] : by_file) {
    const Path file = catalog.video_file(catalog.cameras[camera], id);
    reporter.progress("Checking the videos", ++done / static_cast<double>(by_file.size()));
    Video video;
    try {
      video = open_video(file);
    } catch (const Error& error) {
      if (is_shortage(error)) throw;
      for (const Episode* episode : episodes) findings.add({Finding::error, "file", episode->number, error.what()});
      continue;
    }
    std::ranges::stable_sort(episodes, {},
                             [&](const Episode* e) { return nearest_frame(*video, e->clips[camera].from); });
    Index taken = 0;
    for (Episode* episode : episodes) {
      ClipPlacer placer(episode->clips[camera], *episode, times_of(*episode), *video, catalog.fps);
      const std::optional<Fault> fault = placer.place(taken, selection.follows_isaac_groot && catalog.is_isaac_groots);
      if (!fault || fault->severity == Finding::warning) taken = placer.last_used + 1;
      if (!fault) continue;
      findings.add({fault->severity, fault->kind, episode->number,
                    fmt::format("{}: episode {} {}", file.string(), episode->number, fault->what)});
    }
  }
}

}  // namespace sinew::data
