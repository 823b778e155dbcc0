#include "train/own_files.h"

#include <regex>

#include "base/text.h"
#include "train/layout.h"

namespace sinew::train {
namespace {

namespace fs = std::filesystem;

std::vector<Path> entries_of(const Path& folder) {
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  return {begin(entries), end(entries)};
}

/// Deletes a file, a link, or a folder that is empty.
void remove_one(const Path& path) {
  std::error_code error;
  fs::remove(path, error);
}

bool is_link(const Path& path) {
  std::error_code error;
  return fs::is_symlink(path, error);
}

bool is_taken(const Path& path) {
  std::error_code error;
  return fs::exists(fs::symlink_status(path, error));
}

Path unused_name(const Path& stem) {
  Path name = stem;
  for (Index number = 2; is_taken(name); ++number) name = fmt::format("{}-{}", stem.string(), number);
  return name;
}

}  // namespace

bool may_replace(const Path& file, std::initializer_list<std::string_view> marks, const Reporter& reporter) {
  const auto holds = [&](std::string_view mark) {
    return MappedFile(file).bytes().find(mark) != std::string_view::npos;
  };
  if (!is_taken(file) || (is_file(file) && std::ranges::all_of(marks, holds))) return true;
  reporter.warn(file.string() +
                ": is not from Sinew, so it is left as it is, and the run's file of that name is not saved");
  return false;
}

void remove_unfinished_saves(const Path& output) {
  const std::regex name(std::string(kUnfinished) + "[0-9]+");
  const auto is_part = [](const Path& part) {
    return is_one_of(part.filename().string(), {kPolicyFolder, kStateFolder});
  };
  for (const Path& folder : entries_of(output / "checkpoints")) {
    if (!is_folder(folder) || !std::regex_match(folder.filename().string(), name)) continue;
    std::error_code error;
    if (std::ranges::all_of(entries_of(folder), is_part)) fs::remove_all(folder, error);
  }
}

void remove_state(const Path& step) {
  // A link leads to a place where the user has put the files for safekeeping.
  if (is_link(step) || is_link(step / kStateFolder)) return;
  const std::regex name(R"(sinew\.json|history\.json(\.[0-9]+\.partial)?|rank-[0-9]+\.(safetensors|digest))");
  for (const Path& file : entries_of(step / kStateFolder)) {
    if (std::regex_match(file.filename().string(), name)) remove_one(file);
  }
  remove_one(step / kStateFolder);
}

void remove_step(const Path& step, const lerobot::Files& files) {
  if (is_link(step) || is_link(step / kPolicyFolder)) return;
  remove_state(step);
  remove_one(step / kPolicyFolder / "model.safetensors");
  for (const auto& [name, bytes] : files) {
    remove_one(step / kPolicyFolder / name);
    remove_one((step / kPolicyFolder / name).parent_path());
  }
  remove_one(step / kPolicyFolder);
  remove_one(step);
}

bool is_linked(const Path& step) {
  return std::ranges::any_of(entries_of(step.parent_path()), [&](const Path& entry) {
    std::error_code error;
    return is_link(entry) && fs::equivalent(entry, step, error);
  });
}

void link_step(const Path& step, const std::string& name, const Reporter& reporter) {
  const Path link = step.parent_path() / name;
  std::error_code error;
  if (is_taken(link) && !is_link(link)) {
    const Path aside = unused_name(link.string() + "-copy");
    fs::rename(link, aside, error);
    if (error) fail_in(link, "is in the way of a link, and cannot be renamed: {}", error.message());
    reporter.warn(fmt::format(
        "{}: was not a link, as happens when a run is copied, so it is now called {}; delete it if you do not need it",
        link.string(), aside.filename().string()));
  }
  const Path partial = link.string() + ".partial";
  if (is_link(partial)) remove_one(partial);
  const Path fresh = unused_name(partial);
  fs::create_directory_symlink(step.filename(), fresh, error);
  if (!error) fs::rename(fresh, link, error);
  // On a file system without symbolic links, readers fall back on the highest step number.
  if (error) remove_one(link);
}

}  // namespace sinew::train
