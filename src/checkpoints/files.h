#pragma once

#include <optional>
#include <string>

#include "base/numbers.h"
#include "formats/hub/repository.h"

namespace sinew {

/// The files of one checkpoint, on disk or on the hub.
class CheckpointFiles {
 public:
  /// `name` is a checkpoint's folder, a training run's folder (meaning its last checkpoint), or a hub id.
  CheckpointFiles(const std::string& name, const Reporter& reporter);

  /// Returns the hub id that the user gave, or else the absolute path of the folder.
  std::string name() const {
    return repository_ ? id_ : std::filesystem::absolute(folder_).lexically_normal().string();
  }
  const Path& folder() const { return folder_; }
  const Reporter& reporter() const { return reporter_; }
  bool is_on_hub() const { return repository_.has_value(); }
  /// Tells whether the folder was picked from a training run.
  bool was_picked() const { return levels_below_named_ > 0; }

  std::optional<Path> find(const std::string& name);
  /// Looks for the file in the checkpoint's folder, and then in each parent up to the folder that the user named.
  std::optional<Path> find_in_run(const std::string& name);
  /// `purpose` completes "the file is missing; it ...".
  Path require(const std::string& name, std::string_view purpose);

 private:
  std::string id_;
  Path folder_;
  Reporter reporter_;
  Index levels_below_named_ = 0;
  std::optional<hub::Repository> repository_;
};

}  // namespace sinew
