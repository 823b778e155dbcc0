// Reads one embodiment from the processor's files: its cameras, and the groups of its state and its actions.
#include <fmt/ranges.h>

#include "base/text.h"
#include "checkpoints/isaac_groot/groups.h"
#include "checkpoints/isaac_groot/processor.h"

namespace sinew::isaac_groot {
namespace {

std::string choose_embodiment(const Loading& loading, const Processor& processor) {
  std::vector<std::string>& known = loading.checkpoint.embodiments;
  for (const auto& [tag, modalities] : processor.options["modality_configs"].members()) {
    if (processor.statistics.find(tag)) known.push_back(tag);
  }
  if (known.empty()) processor.statistics.refuse("has statistics for no embodiment of processor_config.json");
  const std::string& wanted = loading.options.embodiment;
  for (const std::string& tag : known) {
    if (ascii_lower(tag) == ascii_lower(wanted)) return tag;
  }
  if (!wanted.empty()) {
    fail_in(loading.files.folder(), "has no embodiment {:?}; it has {}. Any other needs fine-tuning first", wanted,
            fmt::join(known, ", "));
  }
  if (known.size() > 1) {
    const std::string choice =
        fmt::format("has the embodiments {}; choose with --embodiment, or \"embodiment\" in the observation",
                    fmt::join(known, ", "));
    if (loading.purpose == Purpose::run) fail_in(loading.files.folder(), "{}", choice);
    loading.guess(fmt::format("{} is described, but the checkpoint {}", known[0], choice));
  }
  return known[0];
}

std::vector<std::string> keys_of(const Json& modality) {
  std::vector<std::string> keys;
  for (const Json& key : modality["modality_keys"].items()) {
    if (is_one_of(key.string(), keys)) key.refuse("appears twice");
    if (std::ssize(keys) == kMaxDim) {
      modality["modality_keys"].refuse(fmt::format("is past the limit of {} keys", kMaxDim));
    }
    keys.push_back(key.string());
  }
  if (keys.empty()) modality["modality_keys"].refuse("is empty");
  return keys;
}

class EmbodimentReader {
 public:
  EmbodimentReader(const Loading& loading, const Processor& processor, const std::string& tag)
      : loading_(loading),
        options_(processor.options),
        modalities_(processor.options["modality_configs"][tag]),
        statistics_(processor.statistics[tag]),
        processing_(loading.checkpoint.processing) {}

  void read(const ModelLimits& model) {
    for (const char* name : {"video", "state", "action"}) {
      loading_.check_options(
          modalities_[name],
          "delta_indices modality_keys sin_cos_embedding_keys mean_std_embedding_keys action_configs");
    }
    for (const char* name : {"video", "state"}) {
      const Json frames = modalities_[name]["delta_indices"];
      if (frames.items().size() == 1 ||
          (model.sees_earlier_frames && name == std::string_view("video") && !frames.items().empty())) {
        continue;
      }
      frames.refuse("must hold one frame: Sinew does not support a history of observations here");
    }
    read_cameras();
    read_state(model.padded_state_dim);
    read_actions(model);
    processing_.modalities = modalities_;
    // With a weight above the number of steps, the first step would overshoot.
    processing_.chunking.max_guidance_weight = static_cast<double>(model.steps);
  }

 private:
  /// The model sees every camera's oldest frame first, and the current frames last.
  void read_cameras() {
    const Json video = modalities_["video"];
    const std::vector<Json> frames = video["delta_indices"].items();
    const std::vector<std::string> keys = keys_of(video);
    if (std::ssize(frames) * std::ssize(keys) > kMaxCameras) {
      video.refuse(fmt::format("is past the limit of {} cameras", kMaxCameras));
    }
    for (const Json& frame : std::span(frames).first(frames.size() - 1)) {
      for (const std::string& key : keys) {
        const std::string name = fmt::format("{}[{}]", key, frame.integer(-100'000, 100'000));
        if (std::ranges::count(processing_.cameras, name, &Camera::name) > 0) frame.refuse("appears twice");
        processing_.cameras.push_back(
            {.name = name, .keys = {name}, .use = Camera::Use::placeholder, .earlier_frame_of = key});
      }
    }
    for (const std::string& key : keys) {
      processing_.cameras.push_back({.name = key, .keys = {key}, .use = Camera::Use::required});
    }
  }

  Index size_of(const char* modality, const std::string& key) const {
    const Json values = statistics_[modality][key]["min"];
    if (values.items().empty() || std::ssize(values.items()) > kMaxDim) {
      values.refuse(fmt::format("must hold 1 to {} numbers", kMaxDim));
    }
    return std::ssize(values.items());
  }

  /// Relative actions have statistics for each row of the chunk, and never use percentiles.
  Normalizer normalizer(const std::string& modality, const std::string& key, Index size) {
    const bool is_relative = modality == "relative_action";
    const bool is_range =
        !is_one_of(key, modalities_[is_relative ? "action" : modality].strings_or_none("mean_std_embedding_keys"));
    const bool percentiles = !is_relative && options_.boolean_or("use_percentiles", false);
    const auto statistic = [&](const char* name) {
      const Json list = statistics_[modality][key][name];
      const Index rows =
          is_relative && !list.items().empty() && list.items()[0].is_list() ? std::ssize(list.items()) : 1;
      if (rows != 1 && rows != processing_.horizon) {
        list.refuse(fmt::format("has {} rows, but the chunk has {}", rows, processing_.horizon));
      }
      return read_statistic(statistics_[modality][key], name, size, is_relative ? processing_.horizon : 0);
    };
    const auto [mode, first, second] =
        !is_range ? std::tuple("MEAN_STD", "mean", "std")
                  : (percentiles ? std::tuple("QUANTILES", "q01", "q99") : std::tuple("MIN_MAX", "min", "max"));
    return processing_.statistics.emplace_back(modality + "." + key, mode, is_range, statistic(first),
                                               statistic(second), Formulas::groot);
  }

  /// Returns the range of a state group for the guards, or no values if the statistics lack it.
  Normalizer extremes_of(const std::string& key, Index size) const {
    const Json group = statistics_["state"][key];
    try {
      return {key,
              "MIN_MAX",
              true,
              read_statistic(group, "min", size, 0),
              read_statistic(group, "max", size, 0),
              Formulas::groot};
    } catch (const Error&) {
      return {};  // Isaac-GR00T runs such a group if its own encoding does not need the extremes.
    }
  }

  void read_state(Index limit) {
    const Json modality = modalities_["state"];
    const std::vector<std::string> angles = options_.boolean_or("apply_sincos_state_encoding", false)
                                                ? modality.strings_or_none("sin_cos_embedding_keys")
                                                : std::vector<std::string>();
    const bool clips = options_.boolean_or("clip_outliers", true);
    processing_.state_dim_source = fmt::format("{} in statistics.json", processing_.embodiment);
    processing_.before.push_back(transforms::remember_state());
    Index encoded = 0;
    for (const std::string& key : keys_of(modality)) {
      const Span span{encoded, size_of("state", key)};
      raw_state_[key] = {processing_.state_dim, span.size};
      processing_.state_groups.push_back({key, static_cast<int>(span.size)});
      processing_.state_dim += span.size;
      encoded += is_one_of(key, angles) ? 2 * span.size : span.size;
      if (encoded > limit) modality.refuse(fmt::format("needs more than the {} values of max_state_dim", limit));
      const Transform encode = is_one_of(key, angles) ? sines_and_cosines(key, span)
                                                      : normalize(normalizer("state", key, span.size), span, clips);
      processing_.before.push_back(
          transforms::watching_state(encode, extremes_of(key, span.size), span.first, raw_state_[key].first));
    }
  }

  void read_actions(const ModelLimits& model) {
    const Json modality = modalities_["action"];
    processing_.action_steps = processing_.horizon = std::ssize(modality["delta_indices"].items());
    if (processing_.horizon < 1 || processing_.horizon > model.horizon) {
      modality["delta_indices"].refuse(
          fmt::format("must hold from 1 to {} rows, the action_horizon of config.json", model.horizon));
    }
    const std::vector<std::string> keys = keys_of(modality);
    const auto settings = modality.find("action_configs");
    if (settings && settings->items().size() != keys.size()) {
      settings->refuse("must have an entry for each of modality_keys");
    }
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const Span span{processing_.action_dim, size_of("action", keys[i])};
      processing_.action_groups.push_back({keys[i], static_cast<int>(span.size)});
      processing_.action_dim += span.size;
      if (processing_.action_dim > model.padded_action_dim) {
        modality.refuse(fmt::format("needs more than the {} values of max_action_dim", model.padded_action_dim));
      }
      const bool relative = settings && is_relative(settings->items()[i]);
      processing_.after.push_back(
          unnormalize(normalizer(relative ? "relative_action" : "action", keys[i], span.size), span));
      if (settings && relative) {
        processing_.after.push_back(read_anchor(settings->items()[i], keys[i], span, raw_state_));
      }
    }
  }

  bool is_relative(const Json& setting) const {
    loading_.check_options(setting, "rep type format state_key");
    if (!is_listed(setting["rep"].string(), "RELATIVE ABSOLUTE DELTA")) {
      setting["rep"].refuse("must be RELATIVE, ABSOLUTE or DELTA");
    }
    return setting["rep"].string() == "RELATIVE" && options_.boolean_or("use_relative_action", false);
  }

  const Loading& loading_;
  Json options_;
  Json modalities_;
  Json statistics_;
  Processing& processing_;
  std::map<std::string, Span> raw_state_;
};

}  // namespace

Index read_embodiment(const Loading& loading, const Processor& processor, const ModelLimits& model) {
  const std::string tag = loading.checkpoint.processing.embodiment = choose_embodiment(loading, processor);
  EmbodimentReader(loading, processor, tag).read(model);
  if (const auto id = processor.ids ? processor.ids->find(tag) : std::nullopt) return id->integer(0, kMaxDim);
  const auto built_in = Json::parse(model.built_in_ids, "").find(tag);
  if (!built_in) fail_in(loading.files.folder() / "embodiment_id.json", "gives no id for {:?}", tag);
  loading.assume(
      fmt::format("embodiment_id.json gives no id for {}, so it is Isaac-GR00T's own, {}", tag, built_in->brief()));
  return built_in->integer(0, kMaxDim);
}

}  // namespace sinew::isaac_groot
