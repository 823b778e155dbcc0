#include "train/run_folder.h"

#include <fcntl.h>

#include "base/digest.h"
#include "train/weights.h"

namespace sinew::train {
namespace {

namespace fs = std::filesystem;

constexpr int kVersion = 1;
constexpr const char* kPartial = "unfinished";
constexpr const char* kPolicy = "pretrained_model";
constexpr const char* kState = "training_state";
constexpr const char* kRecord = "sinew.json";

Path shard_file(const Path& step, Index rank) { return step / kState / fmt::format("rank-{}.safetensors", rank); }

TensorMap read_shards(const Path& step, Index count) {
  TensorMap all;
  for (Index rank = 0; rank < count; ++rank) all.merge(read_safetensors(shard_file(step, rank)));
  return all;
}

void sync_folder(const Path& folder) { File(folder, O_RDONLY | O_DIRECTORY).sync(); }

void remove_quietly(const Path& path) {
  std::error_code error;
  fs::remove_all(path, error);
}

/// What a run must keep when it goes on, each under the words that a refusal uses.
nlohmann::json identity_of(const Job& job) {
  const Settings& s = job.settings;
  const Optimizer& o = job.optimizer;
  const Processing& processing = job.policy.processing;
  std::vector<std::string> transforms;
  for (const Transform& transform : processing.after) transforms.push_back(transform.description);
  std::vector<std::vector<double>> statistics;
  for (const Normalizer& n : processing.statistics)
    statistics.insert(statistics.end(), {n.first.values, n.second.values});
  const auto digest = [](const nlohmann::json& of) { return digest_of(of.dump()); };
  return {
      {"CHECKPOINT's weights", digest({sample_fingerprint(job.policy.model), s.from_scratch})},
      {"--dataset's frames", job.dataset.frames().count()},
      {"--cameras", job.dataset.selection().cameras},
      {"the prompts' tokens", digest(job.vocabulary)},
      {"the normalisation", digest({transforms, statistics})},
      {"--horizon", processing.horizon},
      {"--dtype", job.base.config.round_rope_frequencies ? "bfloat16" : "float32"},
      {"--mode", s.mode == "lora" ? fmt::format("lora of rank {} and scale {}", s.lora_rank, s.lora_scale()) : s.mode},
      {"--seed", std::to_string(s.seed)},
      {"--no-shuffle", !s.shuffles},
      {"--augment", s.augments},
      {"--learning-rate", o.peak_rate},
      {"--weight-decay", o.weight_decay},
      {"--ema", s.ema}};
}

}  // namespace

RunFolder::RunFolder(const Job& job, const Learner& learner)
    : job_(job),
      learner_(learner),
      checkpoints_(Path(job.settings.output) / "checkpoints"),
      identity_(identity_of(job)) {
  if (learner.rank == 0) {
    make_folder(checkpoints_);
    if (!lock_.emplace(checkpoints_ / ".lock", O_RDWR | O_CREAT).try_lock())
      fail_in(job.settings.output, "is in use by another run");
  }
  learner.greatest(0);
  if (!is_folder(checkpoints_))
    fail_in(job.settings.output, "must be the same folder on every host, but rank {} does not see it", learner.rank);
  const std::vector<Index> steps = saved_steps();
  if (!steps.empty()) read_position(steps.back());
  if (learner.rank != 0) return;
  remove_quietly(checkpoints_ / kPartial);
  if (!steps.empty()) make_last(steps.back());
}

Path RunFolder::step_folder(Index step) const { return checkpoints_ / fmt::format("{:06}", step); }

Path RunFolder::policy_folder(Index step) const { return step_folder(step) / kPolicy; }

std::vector<Index> RunFolder::saved_steps() const {
  std::vector<Index> steps;
  for (const fs::directory_entry& entry : fs::directory_iterator(checkpoints_)) {
    const std::string name = entry.path().filename();
    if (name.size() <= 18 && name.find_first_not_of("0123456789") == std::string::npos)
      steps.push_back(std::stol(name));
  }
  std::ranges::sort(steps);
  return steps;
}

void RunFolder::read_position(Index step) {
  constexpr Index kMost = Index{1} << 24;
  const Path file = step_folder(step) / kState / kRecord;
  if (!is_file(file))
    fail_in(file, "is missing, so that run cannot go on; give another --output, and it as the CHECKPOINT");
  const Json record = Json::read(file);
  if (record["version"].number() != kVersion) {
    record["version"].refuse(
        fmt::format("is {}, but this Sinew reads version {}", record["version"].brief(), kVersion));
  }
  for (const auto& [what, value] : identity_.items()) {
    const Json stored = record["settings"][what];
    if (nlohmann::json::parse(stored.dump()) == value) continue;
    const bool is_digest = what.starts_with("the ") || what.starts_with("CHECKPOINT");
    fail_in(job_.settings.output,
            "holds a run that differs in {}{}; repeat its command to go on, or give another --output", what,
            is_digest ? "" : fmt::format(" ({}, not {})", stored.brief(), value.dump()));
  }
  saved_ = {record["step"].integer(step, step), record["batch_size"].integer(1, kMost),
            record["total_batch"].integer(1, kMost), record["first_loss"].number(), record["last_loss"].number()};
  saved_shards_ = record["ranks"].integer(1, kMost);
}

Tensor RunFolder::saved_tensor(const std::string& key, const Dims& dims) {
  const Path step = step_folder(saved_.value_or(Position()).step);
  if (saved_state_.empty()) saved_state_ = read_shards(step, saved_shards_);
  const auto found = saved_state_.find(key);
  if (found == saved_state_.end() || found->second.dims() != dims)
    fail_in(step / kState, "lacks the tensor {:?} of this run", key);
  return found->second;
}

void RunFolder::save(const Position& position, const TensorMap& state) {
  saved_state_.clear();  // Or its files would keep their room.
  const Path partial = checkpoints_ / kPartial;
  std::optional<Error> failure;
  const auto on_all_ranks = [&](const auto& work) {
    try {
      work();
    } catch (const Error& error) {
      failure = error;
    }
    if (learner_.greatest(failure ? 1 : 0) == 0) return;
    if (learner_.rank == 0) remove_quietly(partial);
    fail("step {} could not be saved, and any earlier checkpoint stands: {}", position.step,
         failure ? failure->what() : "another rank failed");
  };
  on_all_ranks([&] {
    make_folder(partial / kState);
    write_file(shard_file(partial, learner_.rank), [&](const File& file) { write_safetensors(file, state); });
  });
  on_all_ranks([&] {
    if (learner_.rank == 0) finish(partial, position);
  });
}

void RunFolder::finish(const Path& partial, const Position& position) const {
  const std::string kind = job_.settings.ema > 0 ? "ema/" : "weights/";
  TensorMap trained;
  for (const auto& [key, tensor] : read_shards(partial, learner_.ranks)) {
    if (key.starts_with(kind)) trained[key.substr(kind.size())] = tensor;
  }
  write_files(partial / kPolicy, job_.files);
  write_file(partial / kPolicy / "model.safetensors", [&](const File& file) {
    write_safetensors(file, policy_weights(job_.base, trained, job_.vocabulary, job_.settings.lora_scale()));
  });
  const nlohmann::json record = {{"version", kVersion},
                                 {"step", position.step},
                                 {"batch_size", position.batch_size},
                                 {"total_batch", position.total_batch},
                                 {"first_loss", position.first_loss},
                                 {"last_loss", position.last_loss},
                                 {"ranks", learner_.ranks},
                                 {"settings", identity_}};
  write_file(partial / kState / kRecord, record.dump(2) + '\n');
  for (const Path& folder : {partial / kPolicy, partial / kState, partial}) sync_folder(folder);
  std::error_code error;
  fs::rename(partial, step_folder(position.step), error);
  if (error) fail_in(step_folder(position.step), "cannot be made: {}", error.message());
  sync_folder(checkpoints_);
  make_last(position.step);
}

void RunFolder::make_last(Index step) const {
  // Where there are no links, the highest number counts.
  const Path link = checkpoints_ / "last.partial";
  std::error_code error;
  remove_quietly(link);
  fs::create_directory_symlink(step_folder(step).filename(), link, error);
  if (!error) fs::rename(link, checkpoints_ / "last", error);
  if (error) fs::remove(checkpoints_ / "last", error);
  for (const Index earlier : saved_steps()) {
    if (earlier < step) remove_quietly(step_folder(earlier) / kState);
  }
}

}  // namespace sinew::train
