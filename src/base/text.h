#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace sinew {

bool is_utf8(std::string_view text);

/// Returns valid UTF-8 unchanged, and quotes anything else with escapes. A path in a message may be any bytes.
std::string as_utf8(const std::string& text);

/// Replaces control characters with spaces, apart from those in `kept`, so that the text is safe in a terminal.
std::string printable(std::string_view text, std::string_view kept = "");

/// Returns the length in bytes of the UTF-8 character that starts with `lead`.
int utf8_length(char lead);

/// Drops from both ends what Python's `str.strip` drops, Unicode spaces included.
std::string_view strip(std::string_view text);

std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

std::string ascii_lower(std::string_view text);

/// Returns an environment variable, or "" if it is not set.
std::string environment(const char* name);

template <class Range>
bool is_one_of(std::string_view text, const Range& choices) {
  return std::ranges::find(choices, text) != std::ranges::end(choices);
}

inline bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, text) != choices.end();
}

}  // namespace sinew
