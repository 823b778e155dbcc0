#include "train/group_statistics.h"

#include <nlohmann/json.hpp>

#include "checkpoints/isaac_groot/groups.h"
#include "train/layout.h"
#include "train/modalities.h"
#include "train/normalization.h"

namespace sinew::train {
namespace {

using Document = nlohmann::ordered_json;
using Spans = std::map<std::string, isaac_groot::Span>;

constexpr std::array kNames = {"min", "max", "mean", "std", "q01", "q99"};

Spans spans_of(const Json& modality, const std::vector<data::Slice>& slices) {
  Spans spans;
  Index first = 0;
  for (const std::string& key : modality["modality_keys"].strings()) {
    const Index size = slices[spans.size()].count;
    spans[key] = {std::exchange(first, first + size), size};
  }
  return spans;
}

std::vector<float> values_in(const data::Summary& summary, const char* name, Index first, Index size) {
  const auto start = summary.at(name).begin() + first;
  return {start, start + size};
}

/// Relative actions have statistics for each row of the chunk.
Document relative_statistics(const Json& modalities, const Spans& state, const Spans& actions,
                             const data::Mixture& frames, const Reporter& reporter) {
  const std::vector<std::string> keys = modalities["action"]["modality_keys"].strings();
  std::map<std::string, Transform> anchors;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const Json setting = modalities["action"]["action_configs"].items()[i];
    if (setting["rep"].string() != "RELATIVE") continue;
    anchors[keys[i]] = isaac_groot::read_anchor(setting, keys[i], actions.at(keys[i]), state);
  }
  Document all = Document::object();
  if (anchors.empty()) return all;
  const Index horizon = horizon_of(modalities);
  const Index width = frames.first().frames().action_dim;
  const data::Summary summary = data::summarize(horizon * width, [&](const data::RowVisitor& visit) {
    std::vector<float> chunk;
    for (Index number = 0; number < frames.frames(); ++number, chunk.clear()) {
      const data::Mixture::Place place = frames.locate(number);
      const auto recorded = place.dataset.observation_without_images(place.frame).state;
      Frame frame;
      frame.anchor.assign(recorded.begin(), recorded.end());
      frame.actions = place.dataset.actions(place.frame, horizon);
      blaming(frames.name_of(number), [&] {
        for (const auto& [key, transform] : anchors) transform.undo(frame);
      });
      for (const std::vector<double>& action : frame.actions) {
        std::ranges::transform(action, std::back_inserter(chunk), to_float);
      }
      visit(chunk);
      reporter.progress("Computing statistics", static_cast<double>(number + 1) / static_cast<double>(frames.frames()));
    }
  });
  for (const auto& [key, transform] : anchors) {
    for (const char* name : kNames) {
      for (Index row = 0; row < horizon; ++row) {
        all[key][name].push_back(values_in(summary, name, row * width + actions.at(key).first, actions.at(key).size));
      }
    }
  }
  return all;
}

void require_relative_rows(const Json& stored, const Json& modalities, const Path& folder) {
  const std::vector<std::string> keys = modalities["action"]["modality_keys"].strings();
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (modalities["action"]["action_configs"].items()[i]["rep"].string() != "RELATIVE") continue;
    const auto group = stored.find("relative_action") ? stored["relative_action"].find(keys[i]) : std::nullopt;
    const std::vector<Json> rows = group ? (*group)["min"].items() : std::vector<Json>();
    if (!rows.empty() && (!rows[0].is_list() || std::ssize(rows) == horizon_of(modalities))) continue;
    fail_in(folder,
            "has no statistics of {:?} for chunks of {} relative actions; keep its horizon and its kind of actions, or "
            "leave out --normalize-by checkpoint",
            keys[i], horizon_of(modalities));
  }
}

/// GR00T clips what lies outside the stored range, so the loss looks healthy even if the units differ.
void warn_of_clipping(const Json& stored, const Document& computed, const Reporter& reporter) {
  constexpr double kMargin = 0.1;
  for (const char* kind : {"state", "action"}) {
    for (const auto& [key, own] : computed[kind].items()) {
      const auto [lowest, highest] = std::pair(stored[kind][key]["min"].numbers(), stored[kind][key]["max"].numbers());
      for (std::size_t i = 0; i < std::min(lowest.size(), highest.size()); ++i) {
        const double margin = kMargin * (highest[i] - lowest[i]);
        const auto [low, high] = std::pair(own["q01"][i].get<double>(), own["q99"][i].get<double>());
        if (margin == 0 || (low >= lowest[i] - margin && high <= highest[i] + margin)) continue;
        reporter.warn(
            fmt::format("{}: {}.{}[{}] ranges from {:.3g} to {:.3g} there, but from {:.3g} to {:.3g} in the "
                        "dataset, and GR00T clips the rest; give --normalize-by frames to avoid that",
                        stored.file().string(), kind, key, i, lowest[i], highest[i], low, high));
        break;
      }
    }
  }
}

}  // namespace

Json group_statistics(const Settings& settings, const TrainingBase& base, const BaseEmbodiment& embodiment,
                      const Json& modalities, const data::Mixture& frames, const Reporter& reporter) {
  const data::Selection& columns = frames.first().selection();
  const Spans state = spans_of(modalities["state"], columns.state);
  const Spans actions = spans_of(modalities["action"], columns.action);
  const auto fitting = [&](const Json& stored) {
    for (const auto& [kind, spans] : {std::pair("state", &state), {"action", &actions}}) {
      for (const auto& [key, span] : *spans) isaac_groot::read_statistic(stored[kind][key], "min", span.size, 0);
    }
    return stored;
  };
  if (const std::vector<Index> saved = saved_steps(settings.output); settings.allows_changes && !saved.empty()) {
    // The run's weights were trained with its saved statistics, so keep those even if the episodes have changed.
    const Path file = step_folder(settings.output, saved.back()) / kPolicyFolder / "statistics.json";
    return fitting(Json::read(file, 64 * kMiB)[embodiment.tag]);
  }
  const bool keeps_stored = settings.normalize_by == "checkpoint";
  if (keeps_stored && !embodiment.statistics) {
    fail_in(base.folder, "has no statistics for {}, which --normalize-by checkpoint needs", embodiment.tag);
  }
  Settings absolute = settings;
  absolute.relative_actions = false;
  if (keeps_stored) absolute.normalize_by = "frames";
  const lerobot::Normalization whole = choose_normalization(absolute, base, frames, reporter);
  Document all;
  for (const auto& [kind, spans, summary] :
       {std::tuple("state", &state, &whole.state), {"action", &actions, &whole.action}}) {
    for (const auto& [key, span] : *spans) {
      for (const char* name : kNames) all[kind][key][name] = values_in(*summary, name, span.first, span.size);
    }
  }
  if (keeps_stored && embodiment.statistics) {
    require_relative_rows(*embodiment.statistics, modalities, base.folder);
    warn_of_clipping(fitting(*embodiment.statistics), all, reporter);
    return *embodiment.statistics;
  }
  all["relative_action"] = relative_statistics(modalities, state, actions, frames, reporter);
  return Json::parse(all.dump(), frames.first().catalog().root);
}

}  // namespace sinew::train
