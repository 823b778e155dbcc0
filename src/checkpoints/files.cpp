#include "checkpoints/files.h"

#include <fmt/ranges.h>

#include <array>

#include "base/file.h"
#include "base/installation.h"
#include "base/text.h"
#include "formats/json.h"

namespace sinew {
namespace {

/// Every checkpoint has one of these files. The config comes first, as it is the cheapest to download.
constexpr std::array kMarks = {"config.json", "params/_METADATA", "model.safetensors"};

/// LeRobot keeps a step's policy in a folder of its own.
std::optional<Path> checkpoint_in(const Path& step) {
  for (const Path& folder : {step, step / "pretrained_model"}) {
    if (std::ranges::any_of(kMarks, [&](const char* mark) { return is_file(folder / mark); })) return folder;
  }
  return std::nullopt;
}

/// Returns the training step saved in `last`, if that is a folder and not a link. Copying a run with `cp -rL` makes it
/// a folder, which may be older than the newest checkpoint.
std::optional<Index> step_of_copy(const Path& last) {
  std::error_code error;
  if (std::filesystem::is_symlink(last, error)) return std::nullopt;
  for (const char* name : {"training_state/sinew.json", "training_state/training_step.json"}) {
    try {
      if (is_file(last / name)) return Json::read(last / name)["step"].integer(0, Index{1} << 53);
    } catch (const Error&) {
      return -1;  // A damaged training state does not stop inference, and any numbered step is then taken.
    }
  }
  return std::nullopt;
}

/// LeRobot links `last` to the newest step, but copies and archives often lose the link.
std::optional<Path> last_step(const Path& steps) {
  std::optional<Path> last = checkpoint_in(steps / "last");
  const std::optional<Index> copied = last ? step_of_copy(steps / "last") : std::nullopt;
  if (last && !copied) return last;
  Index last_number = copied.value_or(-1);
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(steps, error)) {
    const std::string name = replace_all(entry.path().filename().string(), "checkpoint-", "");
    if (name.empty() || name.size() > 18 || name.find_first_not_of("0123456789") != name.npos) continue;
    if (std::stol(name) > last_number && checkpoint_in(entry.path())) {
      last_number = std::stol(name);
      last = checkpoint_in(entry.path());
    }
  }
  return last;
}

Path pick_from(const Path& folder) {
  for (const auto& found : {checkpoint_in(folder), last_step(folder / "checkpoints"), last_step(folder)}) {
    if (found) return *found;
  }
  if (is_file(folder / "model.safetensors.index.json")) fail_in(folder / "config.json", "is missing");
  if (is_file(folder / "_METADATA")) {
    fail_in(folder, "holds only Orbax's arrays; give the folder above, the one with params");
  }
  fail_in(folder, "is not a checkpoint or a training run: neither it nor a step's folder in it has {}",
          fmt::join(kMarks, " or "));
}

Path fetch_folder(hub::Repository& repository, const std::string& name) {
  try {
    for (const std::string_view mark : kMarks) {
      if (const auto file = repository.fetch(std::string(mark))) {
        return mark.find('/') == mark.npos ? file->parent_path() : file->parent_path().parent_path();
      }
    }
    if (repository.offline()) fail("it is {}", repository.not_cached());
    fail("the hub's model of that name has no {}", fmt::join(kMarks, " or "));
  } catch (const Error& error) {
    fail_in(name, "there is no such folder, and {}", error.what());
  }
}

}  // namespace

CheckpointFiles::CheckpointFiles(const std::string& name, const Reporter& reporter)
    : id_(name), folder_(name), reporter_(reporter) {
  if (is_folder(folder_)) {
    folder_ = pick_from(name);
    const Path below = folder_.lexically_relative(name);
    levels_below_named_ = folder_ == name ? 0 : std::distance(below.begin(), below.end());
  } else if (name == "demo") {
    folder_ = installed_file("examples/tabletop/checkpoint");
  } else if (is_file(folder_)) {
    fail_in(folder_, "is a file; give the checkpoint's folder, the one with config.json or the weights");
  } else if (hub::is_id(name)) {
    folder_ = fetch_folder(repository_.emplace(name, reporter), name);
  } else {
    fail_in(folder_, "there is no such folder, and it is not a hub id such as lerobot/pi05_base");
  }
}

std::optional<Path> CheckpointFiles::find(const std::string& name) {
  if (!hub::is_inner_path(name)) fail_in(folder_, "names the file {:?}, which lies outside the checkpoint", name);
  if (repository_) return repository_->fetch(name);
  return is_file(folder_ / name) ? std::optional(folder_ / name) : std::nullopt;
}

std::optional<Path> CheckpointFiles::find_in_run(const std::string& name) {
  std::optional<Path> file = find(name);
  Path above = folder_;
  for (Index level = 0; level < levels_below_named_ && !file; ++level) {
    above = above.parent_path();
    if (is_file(above / name)) file = above / name;
  }
  return file;
}

Path CheckpointFiles::require(const std::string& name, std::string_view purpose) {
  if (const auto file = find(name)) return *file;
  const bool offline = repository_ && repository_->offline();
  fail_in(folder_ / name, "is missing{}; it {}", offline ? ", since it is " + repository_->not_cached() : "", purpose);
}

}  // namespace sinew
