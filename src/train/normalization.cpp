#include "train/normalization.h"

#include "base/text.h"
#include "checkpoints/lerobot/relative.h"
#include "checkpoints/lerobot/statistics.h"
#include "formats/safetensors.h"
#include "train/layout.h"

namespace sinew::train {
namespace {

using data::Summary;
using lerobot::Normalization;
/// Looks up a stored statistic of the state or the action by its name.
using Lookup = std::function<std::optional<std::vector<float>>(const std::string& name)>;

/// A normalised value beyond this would dominate the loss.
constexpr double kMostNormalized = 100;

std::string mode_of(const TrainingBase& base, const char* type) {
  const auto mapping = base.lerobot.find("normalization_mapping");
  if (!mapping || !mapping->find(type)) return base.normalization;
  const Json mode = (*mapping)[type];
  return mode.string() == "IDENTITY" ? mode.string() : std::string(lerobot::mode_named(mode).name);
}

data::Relativity relativity_of(const Normalization& chosen, const data::Dataset& dataset, Index horizon,
                               const Reporter& reporter) {
  if (!chosen.is_relative) return {};
  const data::Frames& frames = dataset.frames();
  const Path info = dataset.catalog().info_file();
  if (frames.state_dim < frames.action_dim) {
    fail_in(info, "relative actions need a state value for each of the {} action values, but it has {}",
            frames.action_dim, frames.state_dim);
  }
  if (chosen.action_names.empty()) {
    reporter.warn(info.string() + ": the actions have no names, so all are relative, including any gripper");
  }
  const std::vector<std::string> state_names = data::labels_of(dataset.catalog(), dataset.selection().state);
  if (frames.state_dim != frames.action_dim && (state_names.empty() || chosen.action_names.empty())) {
    reporter.warn(fmt::format("{}: the actions are made relative to the first {} of the state's {} values",
                              info.string(), frames.action_dim, frames.state_dim));
  }
  data::Relativity relativity{.horizon = horizon};
  for (const std::optional<Index>& anchor :
       lerobot::relative_by_name(frames.action_dim, chosen.action_names, chosen.absolute_joints)) {
    relativity.is_relative.push_back(anchor.has_value());
    if (!anchor || chosen.action_names.empty() || state_names.empty() ||
        state_names[*anchor] == chosen.action_names[*anchor]) {
      continue;
    }
    reporter.warn(fmt::format("the action {:?} is made relative to the state's {:?}", chosen.action_names[*anchor],
                              state_names[*anchor]));
  }
  return relativity;
}

/// Replaces the computed statistics by stored ones, and warns if a value in the dataset would then be huge.
void adopt(Summary& summary, const Lookup& stored, const std::string& mode, const std::string& feature,
           const Path& file, const Reporter& reporter) {
  const Summary of_frames = summary;
  for (auto& [name, values] : summary) {
    std::optional<std::vector<float>> given = stored(name);
    if (!given) continue;
    if (given->size() != values.size() || first_not_finite(*given)) {
      fail_in(file, "{} of {:?} must be {} finite numbers, as the dataset has", name, feature, values.size());
    }
    values = std::move(*given);
  }
  const auto* used = std::ranges::find(lerobot::kModes, mode, &lerobot::Mode::name);
  for (std::size_t i = 0; used != lerobot::kModes.end() && i < summary["min"].size(); ++i) {
    const double start = summary[used->first][i];
    const double unit = summary[used->second][i] - (used->is_range ? start : 0);
    const double farthest = std::max(of_frames.at("max")[i] - start, start - of_frames.at("min")[i]);
    if (unit == 0 || farthest <= kMostNormalized * unit) continue;
    reporter.warn(fmt::format(
        "{}: its statistics take {}[{}] to {:.0f} times its usual range; give --normalize-by frames to avoid that",
        file.string(), feature, i, farthest / unit));
  }
}

void adopt_datasets(Normalization& chosen, const data::Dataset& dataset, const Reporter& reporter) {
  const Path file = dataset.catalog().root / "meta/stats.json";
  if (!is_file(file)) return reporter.warn(file.string() + ": is missing, so the statistics come from the frames");
  const Json all = Json::read_with_nans(file, 64 * kMiB);
  const auto adopt_columns = [&](Summary& summary, const std::string& mode, const std::vector<data::Slice>& slices) {
    const auto stored = [&](const std::string& name) -> std::optional<std::vector<float>> {
      std::vector<float> values;
      for (const data::Slice& slice : slices) {
        const auto entry = all.find(slice.column) ? all[slice.column].find(name) : std::nullopt;
        if (!entry) return std::nullopt;
        const std::vector<double> numbers = entry->numbers();
        const data::Feature* feature = dataset.catalog().find(slice.column);
        const bool is_part = std::ssize(numbers) >= slice.first + slice.count &&
                             (feature == nullptr || count_of(feature->shape) != slice.count);
        for (const double value : is_part ? std::span(numbers).subspan(slice.first, slice.count) : std::span(numbers)) {
          values.push_back(to_float(value));
        }
      }
      return values;
    };
    adopt(summary, stored, mode, data::key_of(slices), file, reporter);
  };
  adopt_columns(chosen.state, chosen.state_mode, dataset.selection().state);
  // The dataset's stored statistics describe absolute actions.
  if (!chosen.is_relative) adopt_columns(chosen.action, chosen.action_mode, dataset.selection().action);
}

void adopt_checkpoints(Normalization& chosen, const Path& file, const Path& folder, const Reporter& reporter) {
  const TensorMap all = file.empty() ? TensorMap() : read_safetensors(file);
  for (const auto& [summary, mode, feature] : {std::tuple(&chosen.state, chosen.state_mode, lerobot::kState),
                                               {&chosen.action, chosen.action_mode, lerobot::kAction}}) {
    const auto stored = [&](const std::string& name) {
      const auto found = all.find(fmt::format("{}.{}", feature, name));
      return found == all.end() ? std::nullopt : std::optional(found->second.floats());
    };
    const auto* used = std::ranges::find(lerobot::kModes, mode, &lerobot::Mode::name);
    if (used != lerobot::kModes.end() && !(stored(used->first) && stored(used->second))) {
      fail_in(folder, "has no statistics of {:?} in a LeRobot pipeline, which --normalize-by checkpoint needs",
              feature);
    }
    adopt(*summary, stored, mode, feature, file, reporter);
  }
}

void widen_for_rare_values(Summary& summary, const std::string& mode, const std::string& feature,
                           const Reporter& reporter) {
  if (!mode.starts_with("QUANTILE")) return;
  const auto* used = std::ranges::find(lerobot::kModes, mode, &lerobot::Mode::name);
  for (Index i = 0; i < std::ssize(summary["min"]); ++i) {
    if (!data::has_rare_values(summary, i, used->first, used->second)) continue;
    summary[used->first][i] = summary["min"][i];
    summary[used->second][i] = summary["max"][i];
    reporter.warn(fmt::format(
        "{}[{}] is normalised by its minimum and maximum, because its quantiles would make those values huge", feature,
        i));
  }
}

}  // namespace

Normalization choose_normalization(const Settings& settings, const TrainingBase& base, const data::Mixture& datasets,
                                   const Reporter& reporter) {
  const data::Dataset& dataset = datasets.first();
  const data::Selection& columns = dataset.selection();
  const bool was_relative = base.lerobot.config && base.lerobot.config->boolean_or("use_relative_actions", false);
  const auto joints = base.lerobot.find("relative_exclude_joints");
  Normalization chosen{mode_of(base, "STATE"), mode_of(base, "ACTION"),
                       settings.relative_actions.value_or(was_relative),
                       data::labels_of(dataset.catalog(), columns.action),
                       joints ? joints->strings() : std::vector<std::string>{"gripper"}};
  const std::vector<Index> saved = saved_steps(settings.output);
  const Path policy = step_folder(settings.output, saved.empty() ? 0 : saved.back()) / kPolicyFolder;
  // The first release did not read nested names. A run that began without names must keep its transforms.
  if (is_file(policy / "config.json") && !Json::read(policy / "config.json").find("action_feature_names")) {
    chosen.action_names.clear();
  }
  const data::Statistics statistics =
      data::compute_statistics(datasets.datasets(), relativity_of(chosen, dataset, base.horizon, reporter), reporter);
  for (const data::Finding& finding : data::find_near_constants(dataset, statistics)) reporter.warn(finding.message);
  chosen.state = statistics.state;
  chosen.action = statistics.action;
  if (settings.allows_changes && !saved.empty()) {
    // The run's weights were trained with its saved statistics, so keep those even if the episodes have changed.
    adopt_checkpoints(chosen, policy / "policy_postprocessor_step_0_unnormalizer_processor.safetensors", policy,
                      reporter);
    return chosen;
  }
  if (settings.normalize_by == "checkpoint") {
    if (chosen.is_relative != was_relative) {
      fail_in(base.folder, "has statistics of {} actions, so --normalize-by checkpoint does not fit",
              was_relative ? "relative" : "absolute");
    }
    adopt_checkpoints(chosen, base.lerobot.statistics_file, base.folder, reporter);
    return chosen;
  }
  widen_for_rare_values(chosen.state, chosen.state_mode, data::key_of(columns.state), reporter);
  widen_for_rare_values(chosen.action, chosen.action_mode, data::key_of(columns.action), reporter);
  if (settings.normalize_by == "dataset") adopt_datasets(chosen, dataset, reporter);
  return chosen;
}

}  // namespace sinew::train
