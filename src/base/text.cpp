#include "base/text.h"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>

namespace sinew {
namespace {

constexpr auto kSpaces = std::to_array<std::string_view>(
    {" ",      "\t",     "\n",     "\v",     "\f",     "\r",     "\x1c",   "\x1d",   "\x1e",   "\x1f",
     "\u0085", "\u00a0", "\u1680", "\u2000", "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006",
     "\u2007", "\u2008", "\u2009", "\u200a", "\u2028", "\u2029", "\u202f", "\u205f", "\u3000"});

}  // namespace

std::string as_utf8(const std::string& text) { return is_utf8(text) ? text : fmt::format("{:?}", text); }

std::string printable(std::string_view text, std::string_view kept) {
  std::string safe = as_utf8(std::string(text));
  for (std::size_t i = 0; i < safe.size(); ++i) {
    const auto code = static_cast<unsigned char>(safe[i]);
    if ((code < ' ' || code == 0x7F) && kept.find(safe[i]) == kept.npos) safe[i] = ' ';
    if (code == 0xC2 && static_cast<unsigned char>(safe[i + 1]) < 0xA0) safe.replace(i, 2, " ");
  }
  return safe;
}

int utf8_length(char lead) { return std::max(1, std::countl_one(static_cast<std::uint8_t>(lead))); }

bool is_utf8(std::string_view text) {
  constexpr std::array<char32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  while (!text.empty()) {
    const auto lead = static_cast<std::uint8_t>(text[0]);
    const int length = utf8_length(text[0]);
    if (lead >= 0x80) {
      if (length < 2 || length > 4 || length > std::ssize(text)) return false;
      char32_t code = lead & (0x7fU >> length);
      for (int i = 1; i < length; ++i) {
        const auto next = static_cast<std::uint8_t>(text[i]);
        if (next >> 6 != 2) return false;
        code = code << 6 | (next & 0x3fU);
      }
      if (code < kSmallest[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) return false;
    }
    text.remove_prefix(length);
  }
  return true;
}

std::string_view strip(std::string_view text) {
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : kSpaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t at = text.find(from); !from.empty() && at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

std::string ascii_lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace sinew
