#pragma once

#include <unordered_map>

#include "formats/tokenizer/tokenizer.h"

namespace sinew {

/// The merge rules of byte-pair encoding.
class Merges {
 public:
  /// Rules that are added earlier apply first.
  void add(std::int32_t left, std::int32_t right, std::int32_t merged);

  /// Merges neighbours, the best rule and then the leftmost pair first, and appends what is left to `out`.
  void apply(Tokens symbols, Tokens& out) const;

 private:
  struct Rule {
    std::int32_t rank;
    std::int32_t merged;
  };

  const Rule* find(std::int32_t left, std::int32_t right) const;

  std::unordered_map<std::uint64_t, Rule> rules_;
  std::int32_t next_rank_ = 0;
};

}  // namespace sinew
