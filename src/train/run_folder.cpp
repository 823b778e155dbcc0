#include "train/run_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/shortage.h"
#include "train/disk_space.h"
#include "train/identity.h"
#include "train/own_files.h"
#include "train/weights.h"

namespace sinew::train {
namespace {

namespace fs = std::filesystem;

constexpr int kVersion = 1;
constexpr const char* kRecord = "sinew.json";
constexpr const char* kHistory = "history.json";

Path shard_file(const Path& step, Index rank) { return step / kStateFolder / fmt::format("rank-{}.safetensors", rank); }

TensorMap read_shards(const Path& step, Index count) {
  TensorMap all;
  for (Index rank = 0; rank < count; ++rank) all.merge(read_safetensors(shard_file(step, rank)));
  return all;
}

void sync_folder(const Path& folder) { File(folder, O_RDONLY | O_DIRECTORY).sync(); }

nlohmann::json record_of(const std::optional<Validated>& validated) {
  return validated ? nlohmann::json{{"step", validated->step}, {"loss", validated->loss}} : nlohmann::json();
}

std::optional<Validated> validated_in(const std::optional<Json>& record, Index last_step) {
  if (!record) return std::nullopt;
  return Validated{(*record)["step"].integer(1, last_step), (*record)["loss"].number()};
}

/// Hashes the file piece by piece, so that it is never all in memory.
std::string digest_of_file(const Path& path) {
  constexpr std::size_t kPiece = 64 * kMiB;
  const MappedFile file(path);
  std::string digests;
  for (std::size_t start = 0; start < file.bytes().size(); start += kPiece) {
    digests += digest_of(file.bytes().substr(start, kPiece));
    file.evict();
  }
  return digest_of(digests);
}

Path digest_file(Path shard) { return shard.replace_extension(".digest"); }

/// Waits for the folder to appear, because a network file system may cache its absence for a minute.
bool comes_into_view(const Path& folder) {
  for (int second = 0; second < 70 && !is_folder(folder); ++second) sleep(1);
  return is_folder(folder);
}

}  // namespace

RunFolder::RunFolder(const Job& job, const Learner& learner)
    : job_(job),
      learner_(learner),
      checkpoints_(Path(job.settings.output) / "checkpoints"),
      identity_(identity_of(job)) {
  if (learner.rank == 0) {
    make_folder(checkpoints_);
    if (!lock_.emplace(checkpoints_ / ".lock", O_RDWR | O_CREAT).try_lock()) {
      fail_in(job.settings.output, "is in use by another run");
    }
  }
  learner.greatest(0);
  if (!comes_into_view(checkpoints_)) {
    fail_in(job.settings.output, "must be the same folder on every host, but rank {} does not see it", learner.rank);
  }
  const std::vector<Index> steps = saved_steps(job.settings.output);
  if (!steps.empty()) read_position(steps.back());
  if (learner.rank != 0) return;
  remove_unfinished_saves(job.settings.output);
  if (saved_) tidy(*saved_);
}

Path RunFolder::policy_folder(Index step) const { return step_folder(step) / kPolicyFolder; }

void RunFolder::warn_if_no_room(const TensorMap& parameters) const {
  const Settings& settings = job_.settings;
  const double needed = bytes_of_checkpoints(job_, parameters, saved_.value_or(Position()).step);
  std::error_code error;
  const auto free = static_cast<double>(fs::space(checkpoints_, error).available);
  if (needed <= free) return;
  job_.reporter.warn(fmt::format(
      "{}: has {:.3g} GB free, but its checkpoints will take at least {:.3g} GB; see --keep and --save-every",
      settings.output, free / 1e9, needed / 1e9));
}

void RunFolder::read_position(Index step) {
  constexpr Index kMost = Index{1} << 24;
  const Path file = step_folder(step) / kStateFolder / kRecord;
  if (!is_file(file)) {
    fail_in(file,
            "is missing, so that run cannot resume; to start from its weights, give it as the CHECKPOINT with another "
            "--output");
  }
  const Json record = Json::read(file);
  if (record["version"].number() != kVersion) {
    record["version"].refuse(
        fmt::format("is {}, but this Sinew reads version {}", record["version"].brief(), kVersion));
  }
  check_identity(identity_, record["settings"], job_);
  saved_ = {record["step"].integer(step, step), record["batch_size"].integer(1, kMost),
            record["total_batch"].integer(1, kMost), record["first_loss"].number(), record["last_loss"].number()};
  // Losses on other validation frames cannot be compared with the coming ones.
  if (record.string_or("validation", "") == validation_identity(job_)) {
    saved_->latest = validated_in(record.find("latest"), step);
    saved_->best = validated_in(record.find("best"), step);
    if (saved_->best && !is_folder(policy_folder(saved_->best->step))) saved_->best.reset();
  } else if (const auto old = validated_in(record.find("best"), step); old && learner_.rank == 0) {
    const std::string name = fmt::format("best-until-{}", step);
    link_step(step_folder(old->step), name, job_.reporter);
    job_.reporter.warn(
        fmt::format("the validation frames have changed, so the best checkpoint so far is kept as {}", name));
  }
  if (const Path curves = file.parent_path() / kHistory; is_file(curves)) saved_->history = History(Json::read(curves));
  saved_shards_ = record["ranks"].integer(1, kMost);
  for (Index shard = learner_.rank; shard < saved_shards_; shard += learner_.ranks) {
    const Path own = shard_file(step_folder(step), shard);
    if (digest_of_file(own) == read_file(digest_file(own), kMiB)) continue;
    fail_in(own,
            "is damaged, so that run cannot resume; to start from its weights, give it as the CHECKPOINT with another "
            "--output");
  }
}

Tensor RunFolder::saved_tensor(const std::string& key, const Dims& dims) {
  const Path step = step_folder(saved_.value_or(Position()).step);
  if (saved_state_.empty()) saved_state_ = read_shards(step, saved_shards_);
  const auto found = saved_state_.find(key);
  if (found == saved_state_.end() || found->second.dims() != dims) {
    fail_in(step / kStateFolder, "lacks the tensor {:?} of this run", key);
  }
  return found->second;
}

void RunFolder::save(const Position& position, const TensorMap& state) {
  saved_state_.clear();  // Unmap the old state, so that deleting its files frees their space.
  // Each step has its own temporary name. A host that cached a reused name could mistake it for the last checkpoint.
  const Path partial = checkpoints_ / fmt::format("{}{}", kUnfinished, position.step);
  std::optional<Error> failure;
  const auto on_all_ranks = [&](const auto& work) {
    try {
      work();
    } catch (const Error& error) {
      failure = error;
    }
    // All ranks learn of a full disk, so that they end with the same exit status.
    constexpr int kRanOut = 2;
    const double worst = learner_.greatest(failure ? (is_shortage(*failure) ? kRanOut : 1) : 0);
    if (worst == 0) return;
    if (learner_.rank == 0) remove_unfinished_saves(job_.settings.output);
    const std::string message = fmt::format("step {} could not be saved, but any earlier checkpoint is intact: {}",
                                            position.step, failure ? failure->what() : "another rank failed");
    if (worst == kRanOut) throw DeviceFailure(message);
    throw Error(message);
  };
  on_all_ranks([&] {
    make_folder(partial / kStateFolder);
    write_file(shard_file(partial, learner_.rank), [&](const File& file) { write_safetensors(file, state); });
    write_file(digest_file(shard_file(partial, learner_.rank)), digest_of_file(shard_file(partial, learner_.rank)));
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
  lerobot::write_files(partial / kPolicyFolder, job_.files);
  write_file(partial / kPolicyFolder / "model.safetensors", [&](const File& file) {
    write_safetensors(file, policy_weights(*job_.trainable, trained, job_.vocabulary, job_.settings.lora_scale()));
  });
  const nlohmann::json record = {{"version", kVersion},
                                 {"step", position.step},
                                 {"batch_size", position.batch_size},
                                 {"total_batch", position.total_batch},
                                 {"first_loss", position.first_loss},
                                 {"last_loss", position.last_loss},
                                 {"ranks", learner_.ranks},
                                 {"settings", identity_},
                                 {"validation", validation_identity(job_)},
                                 {"latest", record_of(position.latest)},
                                 {"best", record_of(position.best)}};
  write_file(partial / kStateFolder / kHistory, position.history.encode());
  write_file(partial / kStateFolder / kRecord, record.dump(2) + '\n');
  for (const Path& folder : {partial / kPolicyFolder, partial / kStateFolder, partial}) sync_folder(folder);
  std::error_code error;
  fs::rename(partial, step_folder(position.step), error);
  if (error) fail_in(step_folder(position.step), "cannot be made: {}", error.message());
  sync_folder(checkpoints_);
  tidy(position);
}

void RunFolder::update_history(const Position& position) const {
  write_file(step_folder(position.step) / kStateFolder / kHistory, position.history.encode());
}

void RunFolder::tidy(const Position& position) const {
  link_step(step_folder(position.step), "last", job_.reporter);
  if (position.best) link_step(step_folder(position.best->step), "best", job_.reporter);
  const std::vector<Index> steps = saved_steps(job_.settings.output);
  for (Index i = 0, count = std::ssize(steps); i + 1 < count; ++i) {
    const Path step = step_folder(steps[i]);
    const bool is_wanted = is_linked(step) || (position.best && position.best->step == steps[i]);
    const bool is_kept = is_wanted || count - i <= job_.settings.keep.value_or(count);
    is_kept ? remove_state(step) : remove_step(step, job_.files);
  }
}

}  // namespace sinew::train
