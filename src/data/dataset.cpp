#include "data/dataset.h"

#include "base/digest.h"
#include "base/text.h"
#include "data/clips.h"

namespace sinew::data {
namespace {

Index place_of(const Catalog& catalog, const std::string& camera) {
  return std::ranges::find(catalog.cameras, camera) - catalog.cameras.begin();
}

}  // namespace

Dataset::Dataset(Catalog catalog, Selection selection, const Reporter& reporter)
    : catalog_(std::move(catalog)),
      selection_(std::move(selection)),
      frames_(catalog_, selection_, findings_, reporter) {
  for (const Finding& finding : selection_.findings) findings_.add(finding);
  for (const auto& [number, text] : catalog_.tasks) {
    if (strip(text).empty() && selection_.episode_task_key != "sub_task") {
      findings_.add({Finding::warning, "task", std::nullopt,
                     fmt::format("{}: task {} is empty", catalog_.root.string(), number)});
    }
  }
  for (const std::string& camera : selection_.cameras) {
    if (!catalog_.find(camera)->is_video()) continue;
    check_clips(catalog_, selection_, frames_, place_of(catalog_, camera), findings_, reporter);
  }
}

void Dataset::require_sound(const Reporter& reporter, bool can_skip_episodes) const {
  constexpr std::string_view kMore = "`sinew dataset check` lists all";
  const auto error = std::ranges::find(findings_.listed, Finding::error, &Finding::severity);
  if (error != findings_.listed.end()) {
    const bool leaves_some = can_skip_episodes && findings_.faulty_episodes.size() < catalog_.episodes.size();
    fail("{}. {}{}", error->message, kMore,
         leaves_some
             ? fmt::format(" faults, and --skip-episodes {} leaves them out", as_ranges(findings_.faulty_episodes))
             : " faults");
  }
  std::set<std::string> kinds;
  for (const Finding& finding : findings_.listed) {
    if (!kinds.insert(finding.kind).second) continue;
    const Index count = findings_.counts.at({finding.kind, false});
    reporter.warn(count == 1 ? finding.message : fmt::format("{}. {} {} of this kind", finding.message, kMore, count));
  }
}

std::string Dataset::name_of(Index frame) const {
  const Index place = frames_.episode_of(frame);
  return fmt::format("episode {} frame {}", catalog_.episodes[place].number, frame - frames_.start_of(place));
}

Observation Dataset::observation_without_images(Index frame) const {
  const std::vector<float> record = frames_.records(frame, 1);
  return {.prompt = catalog_.tasks.at(static_cast<Index>(record[0])),
          .state = {record.begin() + 1, record.begin() + 1 + frames_.state_dim}};
}

Observation Dataset::observation(Index frame, Decoder& decoder) const {
  Observation observation = observation_without_images(frame);
  const Index place = frames_.episode_of(frame);
  const Episode& episode = catalog_.episodes[place];
  const Index offset = frame - frames_.start_of(place);
  const double time = frames_.times(frame, 1)[0];
  for (const std::string& camera : selection_.cameras) {
    const Clip& clip = episode.clips[place_of(catalog_, camera)];
    observation.images[camera] =
        catalog_.find(camera)->is_video()
            ? videos_.frame(catalog_.video_file(camera, clip.file), clip, offset, time, decoder)
            : stills_.frame(catalog_.table_file(episode.table), camera, episode.first_row + offset);
  }
  return observation;
}

std::string Dataset::digest() const {
  // Hashing the images would take as long as an epoch, so the sizes of their files stand for them.
  std::set<Path> files;
  std::string all = frames_.digest();
  for (const auto& [number, text] : catalog_.tasks) all += fmt::format("{} {:?}", number, text);
  for (const Episode& episode : catalog_.episodes) {
    for (const std::string& camera : selection_.cameras) {
      const Clip& clip = episode.clips[place_of(catalog_, camera)];
      all += fmt::format(" {} {}", episode.length, clip.first_frame);
      files.insert(catalog_.find(camera)->is_video() ? catalog_.video_file(camera, clip.file)
                                                     : catalog_.table_file(episode.table));
    }
  }
  std::error_code error;
  for (const Path& file : files) all += fmt::format(" {}", std::filesystem::file_size(file, error));
  return digest_of(all);
}

Chunk Dataset::actions(Index frame, Index horizon) const {
  const Index left = frames_left(frame);
  const std::vector<float> records = frames_.records(frame, std::min(horizon, left));
  Chunk chunk;
  for (Index step = 0; step < horizon; ++step) {
    const auto end = records.begin() + (std::min(step, left - 1) + 1) * frames_.record_size();
    chunk.emplace_back(end - frames_.action_dim, end);
  }
  return chunk;
}

void check_outside(const Path& dataset, const Path& output) {
  std::error_code error;
  const auto resolved = [&](const Path& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path), error);
  };
  const Path from_dataset = resolved(output).lexically_relative(resolved(dataset));
  if (!from_dataset.empty() && *from_dataset.begin() != "..") {
    fail_in(output, "lies in the dataset; give an --output outside it");
  }
}

std::string as_ranges(const std::set<Index>& numbers) {
  std::string text;
  for (const Index number : numbers) {
    if (!numbers.contains(number - 1)) {
      text += fmt::format("{}{}", text.empty() ? "" : ",", number);
    } else if (!numbers.contains(number + 1)) {
      text += fmt::format("-{}", number);
    }
  }
  return text;
}

}  // namespace sinew::data
