// GR00T takes its state and its actions in named groups. A dataset's meta/modality.json says where each group is, and a
// policy's modality config says which groups it uses.
#pragma once

#include "data/selection.h"

namespace sinew::data {

class Modality {
 public:
  /// If the dataset has no such file, or the user chose the columns, this makes up groups that cover those columns:
  /// each run of grippers is a group, and so is each run of other values.
  Modality(const Catalog& catalog, const Choices& choices);

  bool is_stored() const { return is_stored_; }
  /// Returns the names of the groups of the "state" or the "action", or of the "video" or "annotation" entries.
  std::vector<std::string> keys(const char* kind) const;
  Slice slice(const char* kind, const std::string& key) const;
  /// Returns the name by which a policy calls one of the dataset's cameras.
  std::string key_of_camera(const std::string& camera) const;

  /// Selects the state, the actions and the task that a modality config lists, but no camera.
  Selection select(const Json& config) const;
  /// Returns the dataset's camera for each key, or "" if it has none. Like Isaac-GR00T, it goes by position if the
  /// names differ but the counts agree.
  std::vector<std::string> cameras(const std::vector<std::string>& wanted, std::vector<Finding>& findings) const;

 private:
  const Catalog& catalog_;
  bool is_stored_;
  Json root_;
};

}  // namespace sinew::data
