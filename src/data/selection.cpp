#include "data/selection.h"

#include <fmt/ranges.h>

#include <charconv>
#include <ranges>

#include "base/text.h"

namespace sinew::data {
namespace {

/// Finds the `given` columns, or else LeRobot's `usual` name, or else the `bare` name that openpi's datasets use.
std::vector<Slice> usual_columns(const Catalog& catalog, const std::string& given, const char* flag, const char* usual,
                                 const char* bare) {
  if (catalog.find(given) != nullptr) return {whole_column(catalog, given)};
  std::vector<Slice> slices;
  for (const auto range : std::views::split(given, ',')) {
    slices.push_back(whole_column(catalog, std::string(strip({range.begin(), range.end()}))));
    if (std::ranges::count(slices, slices.back().column, &Slice::column) > 1) {
      fail("{} has {:?} twice", flag, slices.back().column);
    }
  }
  if (width_of(slices) > kMaxWidth) fail("the columns of {} have more than {} values", flag, kMaxWidth);
  if (!slices.empty()) return slices;
  for (const char* name : {usual, bare}) {
    if (catalog.find(name) != nullptr) return {whole_column(catalog, name)};
  }
  fail_in(catalog.info_file(), "has no feature {:?} or {:?}; name one with {}, or several with commas, among {}", usual,
          bare, flag, fmt::join(catalog.features | std::views::transform(&Feature::name), ", "));
}

}  // namespace

std::vector<bool> listed(const Catalog& catalog, std::string_view list, const char* flag) {
  std::vector<bool> marks(catalog.episodes.size());
  for (const auto range : std::views::split(list, ',')) {
    const std::string_view item(range.begin(), range.end());
    const auto place_of = [&](std::string_view text) {
      Index number = 0;
      const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
      if (error != std::errc() || end != text.end()) fail("{} must be like 0-99,120, but has {:?}", flag, item);
      const auto found = std::ranges::lower_bound(catalog.episodes, number, {}, &Episode::number);
      if (found == catalog.episodes.end() || found->number != number) {
        fail_in(catalog.root, "has no episode {}; its episodes go from {} to {}", number,
                catalog.episodes.front().number, catalog.episodes.back().number);
      }
      return found - catalog.episodes.begin();
    };
    const Index first = place_of(item.substr(0, item.find('-')));
    const Index last = place_of(item.substr(item.find('-') + 1));
    if (last < first) fail("{} has the empty range {}", flag, item);
    std::fill(marks.begin() + first, marks.begin() + last + 1, true);
  }
  return marks;
}

Index width_of(const std::vector<Slice>& slices) {
  Index width = 0;
  for (const Slice& slice : slices) width += slice.count;
  return width;
}

std::string key_of(const std::vector<Slice>& slices) {
  std::vector<std::string> columns;
  for (const Slice& slice : slices) {
    if (!is_one_of(slice.column, columns)) columns.push_back(slice.column);
  }
  return fmt::to_string(fmt::join(columns, ","));
}

std::vector<std::string> labels_of(const Catalog& catalog, const std::vector<Slice>& slices) {
  std::vector<std::string> labels;
  for (const Slice& slice : slices) {
    const Feature* feature = catalog.find(slice.column);
    if (feature != nullptr && std::ssize(feature->labels) >= slice.first + slice.count) {
      std::copy_n(feature->labels.begin() + slice.first, slice.count, std::back_inserter(labels));
    } else if (feature != nullptr && count_of(feature->shape) == 1 && slice.count == 1 && slices.size() > 1) {
      labels.push_back(slice.column);
    } else {
      return {};
    }
  }
  return labels;
}

std::vector<std::string> places_of(const std::vector<Slice>& slices) {
  std::vector<std::string> places;
  for (const auto& [column, first, count] : slices) {
    for (Index i = first; i < first + count; ++i) places.push_back(fmt::format("{}[{}]", column, i));
  }
  return places;
}

Slice whole_column(const Catalog& catalog, const std::string& name) {
  const Feature* feature = catalog.find(name);
  if (feature == nullptr) fail_in(catalog.info_file(), "has no feature {:?}", name);
  const Index count = count_of(feature->shape);
  if (feature->is_picture() || feature->type == "string" || count < 1 || count > kMaxWidth) {
    fail_in(catalog.info_file(), "the feature {:?} must be 1 to {} numbers", name, kMaxWidth);
  }
  return {name, 0, count};
}

Selection select(const Catalog& catalog, const Choices& choices) {
  for (const std::string& camera : choices.cameras) {
    if (!is_one_of(camera, catalog.cameras)) {
      fail_in(catalog.info_file(), "has no camera {:?}; it has {}", camera, fmt::join(catalog.cameras, ", "));
    }
    if (std::ranges::count(choices.cameras, camera) > 1) fail("--cameras has {:?} twice", camera);
  }
  Selection selection{usual_columns(catalog, choices.state_key, "--state-key", "observation.state", "state"),
                      usual_columns(catalog, choices.action_key, "--action-key", "action", "actions"),
                      choices.cameras.empty() ? catalog.cameras : choices.cameras};
  for (const Feature& feature : catalog.features) {
    if (!feature.is_depth || !is_one_of(feature.name, selection.cameras)) continue;
    if (choices.cameras.empty()) std::erase(selection.cameras, feature.name);
    selection.findings.push_back(
        {Finding::warning, "depth", std::nullopt,
         fmt::format("{}: {:?} is a depth map, {}", catalog.info_file().string(), feature.name,
                     choices.cameras.empty() ? "so it is left out" : "but --cameras has it read as a colour image")});
  }
  return selection;
}

void keep_episodes(Catalog& catalog, const std::vector<bool>& marks) {
  std::vector<Episode> kept;
  for (std::size_t i = 0; i < marks.size(); ++i) {
    if (marks[i]) kept.push_back(std::move(catalog.episodes[i]));
  }
  catalog.episodes = std::move(kept);
  catalog.stated_frames.reset();
}

void keep_chosen_episodes(Catalog& catalog, const Choices& choices) {
  if (choices.episodes.empty() && choices.skipped_episodes.empty()) return;
  std::vector<bool> chosen = listed(catalog, choices.episodes, "--episodes");
  const std::vector<bool> skipped = listed(catalog, choices.skipped_episodes, "--skip-episodes");
  for (std::size_t i = 0; i < chosen.size(); ++i) chosen[i] = (chosen[i] || choices.episodes.empty()) && !skipped[i];
  keep_episodes(catalog, chosen);
  if (catalog.episodes.empty()) fail("--skip-episodes leaves no episode");
}

}  // namespace sinew::data
