#include "train/training_data.h"

#include <charconv>
#include <numeric>

#include "data/source.h"
#include "train/modalities.h"

namespace sinew::train {
namespace {

data::Selection select_for(const data::Catalog& catalog, const data::Choices& choices, const TrainingBase& base) {
  data::Selection selection = data::select(catalog, choices);
  if (selection.cameras.empty() || std::ssize(selection.cameras) > kMaxCameras) {
    fail_in(catalog.info_file(), "must have 1 to {} cameras", kMaxCameras);
  }
  if (choices.cameras.empty() && base.lerobot.config) {
    // Cameras that the base model knows keep their order.
    const auto known = (*base.lerobot.config)["input_features"].members();
    std::ranges::stable_sort(selection.cameras, {}, [&](const std::string& camera) {
      const std::string& name = base.lerobot.renames.contains(camera) ? base.lerobot.renames.at(camera) : camera;
      return std::ranges::find(known, name, &std::pair<std::string, Json>::first) - known.begin();
    });
  }
  return selection;
}

/// Reads a text such as "0.1" or "10%". Returns nothing for a list of episodes.
std::optional<double> share_in(std::string_view text) {
  if (text.find_first_of(".%") == std::string_view::npos) return std::nullopt;
  double share = 0;
  const std::string_view rest(std::from_chars(text.begin(), text.end(), share).ptr, text.end());
  share /= rest == "%" ? 100 : 1;
  if ((!rest.empty() && rest != "%") || std::isnan(share) || share <= 0 || share >= 1) {
    fail("--validation-episodes must be a list such as 0-4,9, or a share such as 0.1 or 10%, but is {:?}", text);
  }
  return share;
}

std::vector<bool> held_out(const data::Catalog& catalog, const std::string& given, bool is_first_dataset) {
  const Index count = std::ssize(catalog.episodes);
  const std::optional<double> share = share_in(given);
  if (!share) return data::listed(catalog, is_first_dataset ? given : "", "--validation-episodes");
  // Tasks often take turns or come in blocks, so a share is drawn at random. The run's seed does not change it.
  std::vector<bool> marks(count);
  const Index wanted = std::min(count - 1, std::max<Index>(1, std::lround(*share * static_cast<double>(count))));
  std::vector<Index> places(count);
  std::iota(places.begin(), places.end(), 0);
  // Each episode's rank depends on its own number, so leaving one out does not draw all others anew.
  std::ranges::sort(places, {}, [&](Index place) { return split_mix(0, catalog.episodes[place].number); });
  for (const Index place : std::span(places).first(wanted)) marks[place] = true;
  return marks;
}

}  // namespace

Episodes::Episodes(const Settings& settings, const TrainingBase& base, const Reporter& reporter) {
  data::Choices choices = settings.choices;
  for (std::size_t i = 0; i < settings.datasets.size(); ++i) {
    data::Catalog catalog = data::open_catalog(settings.datasets[i], choices, reporter);
    data::check_outside(catalog.root, settings.output);
    if (i == 0) {
      if (base.embodiment) modalities = choose_modalities(catalog, settings, base, *base.embodiment, reporter);
      // Isaac-GR00T does not train on the frames whose chunk would reach past the end of the episode.
      const Index whole_chunk = modalities ? horizon_of(*modalities) : 1;
      training = data::Mixture(whole_chunk, settings.frame_stride);
      validation = data::Mixture(whole_chunk);
    }
    data::Selection selection =
        modalities ? select_groups(catalog, choices, *modalities) : select_for(catalog, choices, base);
    std::vector<bool> marks = held_out(catalog, settings.validation_episodes, i == 0);
    if (std::ranges::count(marks, true) > 0) {
      data::Catalog apart = catalog;
      data::keep_episodes(apart, marks);
      marks.flip();
      data::keep_episodes(catalog, marks);
      if (catalog.episodes.empty()) fail_in(catalog.root, "--validation-episodes leaves no episode to train on");
      data::Selection same = selection;
      same.findings.clear();
      validation.add(std::move(apart), std::move(same), std::nullopt, reporter);
    }
    // The other datasets must have the first one's cameras, and the lists of episodes do not apply to them.
    // For GR00T, each one's meta/modality.json says which they are.
    choices = {.state_key = choices.state_key,
               .action_key = choices.action_key,
               .cameras = modalities ? choices.cameras : selection.cameras};
    training.add(std::move(catalog), std::move(selection),
                 settings.dataset_weights.empty() ? std::nullopt : std::optional(settings.dataset_weights[i]),
                 reporter);
  }
  if (!settings.validation_episodes.empty() && validation.frames() == 0) {
    fail("--validation-episodes needs a dataset of at least two episodes");
  }
}

}  // namespace sinew::train
