#include "data/dataset.h"

#include "base/text.h"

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
  for (const auto& [number, text] : catalog_.tasks) {
    if (strip(text).empty()) {
      findings_.add({Finding::warning, "task", std::nullopt,
                     fmt::format("{}: task {} is empty", catalog_.root.string(), number)});
    }
  }
  for (const std::string& camera : selection_.cameras) {
    if (catalog_.find(camera)->is_video()) check_clips(catalog_, place_of(catalog_, camera), findings_, reporter);
  }
}

void Dataset::require_sound(const Reporter& reporter) const {
  constexpr std::string_view kMore = "`sinew dataset check` lists all";
  const auto error = std::ranges::find(findings_.listed, Finding::error, &Finding::severity);
  if (error != findings_.listed.end()) {
    const bool leaves_some = findings_.faulty_episodes.size() < catalog_.episodes.size();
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
  for (const std::string& camera : selection_.cameras) {
    const Clip& clip = episode.clips[place_of(catalog_, camera)];
    observation.images[camera] =
        catalog_.find(camera)->is_video()
            ? videos_.frame(catalog_.video_file(camera, clip.file), clip.first_frame + offset, decoder)
            : stills_.frame(catalog_.table_file(episode.table), camera, episode.first_row + offset);
  }
  return observation;
}

Chunk Dataset::actions(Index frame, Index horizon) const {
  const Index left = frames_.start_of(frames_.episode_of(frame) + 1) - frame;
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
