#pragma once

#include <map>
#include <string>

#include "formats/tokenizer/tokenizer.h"

namespace sinew {

/// Tokens such as `<eos>` that are cut out of a text whole, before the rest is encoded.
class AddedTokens {
 public:
  void add(const std::string& text, std::int32_t id, bool is_special) {
    ids_[text] = {id, is_special};
    longest_ = std::max(longest_, text.size());
  }

  bool contains(std::string_view text) const { return ids_.contains(text); }

  /// Appends the ids of the added tokens, leftmost and longest first, and calls `encode_rest` on each run between.
  template <class EncodeRest>
  void encode(std::string_view text, Specials specials, Tokens& tokens, const EncodeRest& encode_rest) const {
    for (std::size_t at = 0; at < text.size();) {
      const auto match = longest_prefix(text.substr(at));
      if (match == ids_.end() || (match->second.is_special && specials == Specials::spelled)) {
        ++at;
        continue;
      }
      if (at > 0) encode_rest(text.substr(0, at));
      tokens.push_back(match->second.id);
      text.remove_prefix(std::exchange(at, 0) + match->first.size());
    }
    if (!text.empty()) encode_rest(text);
  }

 private:
  struct Token {
    std::int32_t id;
    bool is_special;
  };
  using Ids = std::map<std::string, Token, std::less<>>;

  Ids::const_iterator longest_prefix(std::string_view text) const {
    auto match = ids_.end();
    for (std::size_t size = 1; size <= std::min(longest_, text.size()); ++size) {
      const auto candidate = ids_.lower_bound(text.substr(0, size));
      if (candidate == ids_.end() || !candidate->first.starts_with(text.substr(0, size))) break;
      if (candidate->first.size() == size) match = candidate;
    }
    return match;
  }

  Ids ids_;
  std::size_t longest_ = 0;
};

}  // namespace sinew
