#include "policy/checkpoint_files.h"

#include "base/file.h"

namespace sinew {
namespace {

constexpr const char* kConfig = "config.json";
constexpr const char* kModelFolder = "pretrained_model";

/// LeRobot links `last` to the newest step, but copies and archives often lose the link.
std::optional<Path> last_step(const Path& checkpoints) {
  if (is_file(checkpoints / "last" / kModelFolder / kConfig)) return checkpoints / "last" / kModelFolder;
  std::optional<Path> last;
  Index last_number = -1;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(checkpoints, error)) {
    const std::string name = entry.path().filename();
    if (name.size() > 18 || name.find_first_not_of("0123456789") != name.npos) continue;
    if (std::stol(name) > last_number && is_file(entry.path() / kModelFolder / kConfig)) {
      last_number = std::stol(name);
      last = entry.path() / kModelFolder;
    }
  }
  return last;
}

Path pick_from_run(const Path& run) {
  if (is_file(run / kModelFolder / kConfig)) return run / kModelFolder;
  for (const Path& checkpoints : {run / "checkpoints", run}) {
    if (const auto step = last_step(checkpoints)) return *step;
  }
  fail_in(run, "is not a LeRobot checkpoint or training run: it has no {0}, {1}/{0} or checkpoints/STEP/{1}/{0}",
          kConfig, kModelFolder);
}

Path fetch_config(hub::Repository& repository, const std::string& name) {
  try {
    if (const auto config = repository.fetch(kConfig)) return *config;
    fail("{}", repository.offline() ? hub::kNotCached : "the hub's model of that name has no config.json");
  } catch (const Error& error) {
    fail_in(name, "there is no such folder, and {}", error.what());
  }
}

}  // namespace

CheckpointFiles::CheckpointFiles(const std::string& name, const Reporter& reporter) : folder_(name) {
  if (is_folder(folder_)) {
    was_picked_ = !is_file(folder_ / kConfig);
    if (was_picked_) folder_ = pick_from_run(folder_);
  } else if (is_file(folder_)) {
    fail_in(folder_, "is a file; give the checkpoint's folder, the one with {}", kConfig);
  } else if (hub::is_id(name)) {
    folder_ = fetch_config(repository_.emplace(name, reporter), name).parent_path();
  } else {
    fail_in(folder_, "there is no such folder, and it is not a hub id such as lerobot/pi05_base");
  }
}

std::optional<Path> CheckpointFiles::find(const std::string& name) {
  if (!hub::is_inner_path(name)) fail_in(folder_, "names the file {:?}, which lies outside the checkpoint", name);
  if (repository_) return repository_->fetch(name);
  return is_file(folder_ / name) ? std::optional(folder_ / name) : std::nullopt;
}

Path CheckpointFiles::require(const std::string& name, std::string_view purpose) {
  if (const auto file = find(name)) return *file;
  const bool offline = repository_ && repository_->offline();
  fail_in(folder_ / name, "is missing{}; it {}", offline ? " from the cache, and the hub is offline" : "", purpose);
}

}  // namespace sinew
