#include "train/identity.h"

#include "base/digest.h"

namespace sinew::train {
namespace {

std::string ranges_of(std::initializer_list<const data::Mixture*> mixtures) {
  std::map<Path, std::set<Index>> by_root;
  std::vector<Path> roots;
  for (const data::Mixture* mixture : mixtures) {
    for (const data::Dataset* dataset : mixture->datasets()) {
      if (!by_root.contains(dataset->catalog().root)) roots.push_back(dataset->catalog().root);
      for (const data::Episode& episode : dataset->catalog().episodes) {
        by_root[dataset->catalog().root].insert(episode.number);
      }
    }
  }
  std::string text;
  for (const Path& root : roots) text += (text.empty() ? "" : " and ") + data::as_ranges(by_root[root]);
  return text.empty() ? "none" : text;
}

std::string digest_of_samples(const data::Mixture& mixture) {
  std::string all;
  for (const data::Dataset* dataset : mixture.datasets()) all += dataset->digest();
  return digest_of(all);
}

std::string digest_of_weights(const models::Weights& weights) {
  std::string all;
  for (const auto& [name, entry] : weights.entries()) {
    if (entry.origin) continue;
    all += name + entry.tensor.fingerprint();
    entry.tensor.evict();
  }
  return digest_of(all);
}

bool has_relative_actions(const Job& job) {
  const std::optional<Json>& modalities = job.episodes.modalities;
  return modalities ? modalities->dump().find(R"("RELATIVE")") != std::string::npos
                    : job.files.at("policy_postprocessor.json").find("absolute_actions") != std::string::npos;
}

/// The first release did not store these keys.
void add_later_keys(const Job& job, nlohmann::json& identity) {
  const Settings& s = job.settings;
  const data::Selection& columns = job.dataset().selection();
  identity["fixed"].update({{"--from-scratch", s.from_scratch},
                            {"--relative-actions", has_relative_actions(job)},
                            {"--state-key", data::key_of(columns.state)},
                            {"--action-key", data::key_of(columns.action)},
                            {"--rtc-max-delay", s.max_delay},
                            {"--image-size", s.image_size ? nlohmann::json(*s.image_size) : "the default"},
                            {"the checkpoint's other weights", digest_of_weights(job.base.weights)},
                            {"the checkpoint's settings for AdamW", {job.optimizer.betas, job.optimizer.epsilon}}});
  if (job.base.embodiment && job.episodes.modalities) {
    identity["fixed"].update({{"--embodiment", job.base.embodiment->tag},
                              {"--preprocessing", job.policy.processing.variant},
                              {"the modality config", digest_of(job.episodes.modalities->dump())}});
  }
  if (s.mode == "lora") {
    identity["fixed"].update({{"--lora-rank", s.lora_rank}, {"--lora-alpha", s.lora_alpha.value_or(s.lora_rank)}});
  }
  identity["changeable"].update(
      {{"--episodes or --skip-episodes", ranges_of({&job.episodes.training, &job.episodes.validation})},
       {"--validation-episodes", ranges_of({&job.episodes.validation})},
       {"--frame-stride", s.frame_stride},
       {"--validation-frames", s.validation_frames},
       {"--dataset-weights", s.dataset_weights},
       {"--normalize-by", s.normalize_by},
       {"the samples", digest_of_samples(job.episodes.training)}});
}

/// A key that is not a flag has a value that follows from flags, which this returns. It returns null for a flag.
const char* causes_of(const std::string& key) {
  if (key.starts_with("the checkpoint's")) return "CHECKPOINT";
  if (key == "the prompts' tokens") return "--dataset or --tokenizer";
  if (key == "the actions' transforms") return "--relative-actions or CHECKPOINT";
  if (key == "the modality config") return "--modality-config or --dataset";
  if (key == "the statistics") return "--dataset or --normalize-by";
  return key == "the samples" || key == "--dataset's frames" ? "--dataset" : nullptr;
}

void check_key(const std::string& key, const nlohmann::json& own, const Json& before, bool is_fixed, const Job& job) {
  if (nlohmann::json::parse(before.dump()) == own) return;
  const std::string difference =
      fmt::format("{}: holds a run that differs in {} ({})", job.settings.output, key,
                  key.starts_with("the ") ? fmt::format("see {}", causes_of(key))
                                          : fmt::format("{}, not {}", before.brief(), own.dump()));
  if (is_fixed || !job.settings.allows_changes) {
    fail("{}; to resume it, repeat its original command, {}or give another --output", difference,
         is_fixed ? "" : "add --allow-changes, ");
  }
  job.reporter.warn(difference);
}

}  // namespace

std::string validation_identity(const Job& job) {
  return fmt::format("{} {}", digest_of_samples(job.episodes.validation), job.settings.validation_frames);
}

// A run's state stores these keys and digests, including the transforms' descriptions, so none of them may be reworded.
nlohmann::json identity_of(const Job& job) {
  const Settings& s = job.settings;
  const Optimizer& o = job.optimizer;
  const Processing& processing = job.policy.processing;
  std::vector<std::string> transforms;
  for (const Transform& transform : processing.after) transforms.push_back(transform.description);
  std::vector<std::vector<double>> statistics;
  for (const Normalizer& n : processing.statistics) {
    statistics.insert(statistics.end(), {n.first.values, n.second.values});
  }
  const auto digest = [](const nlohmann::json& of) { return digest_of(of.dump()); };
  const auto if_given = [](const std::optional<Index>& steps) {
    return steps ? nlohmann::json(*steps) : "the default";
  };
  nlohmann::json identity = {
      {"fixed",
       {{"the checkpoint's weights", digest({sample_fingerprint(job.policy.model), s.from_scratch})},
        {"the prompts' tokens", digest(job.vocabulary)},
        {"the actions' transforms", digest(transforms)},
        {"--cameras", job.dataset().selection().cameras},
        {"--horizon", processing.horizon},
        {"--dtype", job.base.dtype},
        {"--mode",
         s.mode == "lora" ? fmt::format("lora of rank {} and scale {}", s.lora_rank, s.lora_scale()) : s.mode},
        {"--ema", s.ema}}},
      {"changeable",
       {{"the statistics", digest(statistics)},
        {"--dataset's frames", job.episodes.training.frames()},
        {"--seed", std::to_string(s.seed)},
        {"--no-shuffle", !s.shuffles},
        {"--augment", s.augments},
        {"--learning-rate", o.peak_rate},
        {"--final-learning-rate", o.final_rate},
        {"--warmup-steps", if_given(s.warmup_steps)},
        {"--decay-steps", if_given(s.decay_steps)},
        {"--weight-decay", o.weight_decay},
        {"--clip", o.clip}}},
      {"decay_steps", o.decay_steps}};
  add_later_keys(job, identity);
  return identity;
}

void check_identity(const nlohmann::json& own, const Json& stored, const Job& job) {
  const Settings& settings = job.settings;
  if (settings.max_delay != 0 && !stored["fixed"].has("--rtc-max-delay")) {
    check_key("--rtc-max-delay", settings.max_delay, Json::parse("0", stored.file()), /*is_fixed=*/true, job);
  }
  // The flags come first, so that a refusal names what the user changed and not what followed from it.
  for (const bool takes_flags : {true, false}) {
    for (const std::string kind : {"fixed", "changeable"}) {
      for (const auto& [key, value] : own[kind].items()) {
        if (takes_flags != (causes_of(key) == nullptr) || !stored[kind].has(key)) continue;
        check_key(key, value, stored[kind][key], kind == "fixed", job);
      }
    }
  }
  const bool decays = job.optimizer.final_rate != job.optimizer.peak_rate;
  if (decays && !settings.decay_steps &&
      stored["decay_steps"].number() != static_cast<double>(job.optimizer.decay_steps)) {
    job.reporter.warn(fmt::format("the learning rate now decays over {} steps, and not {}, so it jumps at this step",
                                  job.optimizer.decay_steps, stored["decay_steps"].brief()));
  }
}

}  // namespace sinew::train
