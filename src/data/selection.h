// Which parts of a dataset make a policy's observations and actions.
#pragma once

#include "data/catalog.h"

namespace sinew::data {

/// Some values of a column.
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
};

/// What the user may say, where the usual names do not do.
struct Choices {
  std::string state_key;
  std::string action_key;
  std::vector<std::string> cameras;
  std::string episodes;  ///< Such as "0-99,120".
  std::string skipped_episodes;
};

Index width_of(const std::vector<Slice>& slices);

/// Refuses a column that is missing, or holds no numbers.
Slice whole_column(const Catalog& catalog, const std::string& name);

Selection select(const Catalog& catalog, const Choices& choices);

/// Drops the catalog's other episodes.
void keep_chosen_episodes(Catalog& catalog, const Choices& choices);

}  // namespace sinew::data
