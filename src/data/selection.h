// Selects the parts of a dataset that make up a policy's observations and actions.
#pragma once

#include "data/catalog.h"
#include "data/findings.h"

namespace sinew::data {

/// A state or an action may have this many values.
constexpr Index kMaxWidth = 1024;

/// A range of values within a column.
struct Slice {
  std::string column;
  Index first = 0;
  Index count = 0;
};

struct Selection {
  std::vector<Slice> state;
  std::vector<Slice> action;
  std::vector<std::string> cameras;
  std::string task_column = "task_index";

  /// Frames are taken by their position, and a column may be wider than info.json says, as in Isaac-GR00T's loader.
  bool follows_isaac_groot = false;
  /// If this is set, the tasks come from episodes.jsonl. See `Catalog::read_episode_tasks`.
  std::string episode_task_key;
  Index task_lead = 0;

  std::vector<Finding> findings;  ///< These tell the user of choices that were made for them.
};

/// The user's overrides of the default columns, cameras and episodes.
struct Choices {
  std::string state_key;  ///< A key may list several columns, with commas between them.
  std::string action_key;
  std::vector<std::string> cameras;
  std::string episodes;  ///< A list of ranges, such as "0-99,120".
  std::string skipped_episodes;
};

Index width_of(const std::vector<Slice>& slices);
/// Returns the columns' names as the user would give them.
std::string key_of(const std::vector<Slice>& slices);
/// Returns the name of each value, or none if any is unnamed.
std::vector<std::string> labels_of(const Catalog& catalog, const std::vector<Slice>& slices);
/// Returns a text such as "action[3]" for each value.
std::vector<std::string> places_of(const std::vector<Slice>& slices);

/// Throws Error if the column is missing or not numeric.
Slice whole_column(const Catalog& catalog, const std::string& name);

Selection select(const Catalog& catalog, const Choices& choices);

/// Returns, for each of the catalog's episodes, whether a list of ranges names it. `flag` is for messages.
std::vector<bool> listed(const Catalog& catalog, std::string_view list, const char* flag);
/// Keeps only the marked episodes in the catalog.
void keep_episodes(Catalog& catalog, const std::vector<bool>& marks);
/// Removes the episodes that were not chosen from the catalog.
void keep_chosen_episodes(Catalog& catalog, const Choices& choices);

}  // namespace sinew::data
