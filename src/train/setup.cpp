#include "train/setup.h"

#include "backends/registry.h"
#include "graph/precision.h"
#include "trace/dump_writer.h"
#include "train/own_files.h"

namespace sinew::train {
namespace {

constexpr Index kSamplesHashed = 4;

nlohmann::json hyperparameters_of(const Job& job, const Position& position) {
  const Settings& s = job.settings;
  const Optimizer& o = job.optimizer;
  nlohmann::json all = {{"learning_rate", o.peak_rate},
                        {"final_learning_rate", o.final_rate},
                        {"warmup_steps", o.warmup_steps},
                        {"decay_steps", o.decay_steps},
                        {"betas", o.betas},
                        {"epsilon", o.epsilon},
                        {"weight_decay", o.weight_decay},
                        {"clip", o.clip},
                        {"ema", s.ema},
                        {"total_batch", position.total_batch},
                        {"train_steps", s.steps},
                        {"mode", s.mode},
                        {"from_scratch", s.from_scratch},
                        {"precision", name_of(target_of(job.options).precision)},
                        {"horizon", job.policy.processing.horizon},
                        {"cameras", job.dataset().selection().cameras},
                        {"frames", job.episodes.training.frames()},
                        {"shuffle", s.shuffles},
                        {"augment", s.augments},
                        {"normalize_by", s.normalize_by}};
  if (s.mode == "lora") all.update({{"lora_rank", s.lora_rank}, {"lora_scale", s.lora_scale()}});
  return all;
}

nlohmann::json hashes_of_samples(const Job& job, Index first) {
  nlohmann::json hashes = nlohmann::json::object();
  data::Decoder decoder;
  for (Index i = 0; i < kSamplesHashed; ++i) {
    const auto add = [&](const std::string& part, const std::vector<float>& values) {
      hashes[fmt::format("{}.{}", i, part)] = trace::hash_of({{std::ssize(values)}, values});
    };
    try {
      const Example example = job.example(job.draw_at(first + i), decoder);
      for (std::size_t camera = 0; camera < example.images.size(); ++camera) {
        add(fmt::format("images.{}", camera), example.images[camera].patches);
      }
      std::vector<float> tokens;
      if (job.policy.model.reads_prompt()) tokens = example.feed.tensors.at(kTokensInput).floats();
      for (float& token : tokens) token = static_cast<float>(job.vocabulary[static_cast<std::size_t>(token)]);
      if (!tokens.empty()) add("tokens", tokens);
      for (const char* name : {kActionsInput, kStateInput}) {
        if (example.feed.tensors.contains(name)) add(name, example.feed.tensors.at(name).floats());
      }
    } catch (const Error&) {
      break;  // The training step that reads this frame reports the error.
    }
  }
  return hashes;
}

}  // namespace

void save_setup(const Job& job, const Learner& learner, const Position& position) {
  TensorMap weights;
  for (const auto& [name, entry] : job.base.weights.entries()) {
    if (!entry.origin) weights[entry.stored_name] = entry.tensor;
  }
  const Path file = Path(job.settings.output) /
                    (position.step == 0 ? "setup.json" : fmt::format("setup-step-{}.json", position.step));
  if (!may_replace(file, {R"("hyperparameters")", R"("normalize_by")", R"("batches")", R"("seeds")"}, job.reporter)) {
    return;
  }
  nlohmann::json setup = learner.ask("describe_setup");
  setup.update({{"hyperparameters", hyperparameters_of(job, position)},
                {"seeds", {{"seed", job.settings.seed}}},
                {"weights", trace::hashes_of(weights, job.reporter)},
                {"batches", hashes_of_samples(job, position.step * position.total_batch)}});
  write_file(file, setup.dump(1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

}  // namespace sinew::train
