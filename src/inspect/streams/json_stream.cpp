#include "inspect/streams/json_stream.h"

#include <charconv>

#include "base/text.h"

namespace sinew {
namespace {

constexpr auto kEndsWord = [] {
  std::array<bool, 256> ends{};
  for (int c = 0; c <= ' '; ++c) ends[c] = true;
  for (const char c : {',', ':', '"', '[', ']', '{', '}'}) ends[c] = true;
  return ends;
}();

/// Consumes the four hexadecimal digits that follow \u, and returns their UTF-16 code unit.
int take_unit(std::string_view& text) {
  constexpr int kReplacement = 0xFFFD;
  unsigned unit = 0;
  if (text.size() < 4 || std::from_chars(text.begin(), text.begin() + 4, unit, 16).ptr != text.begin() + 4) {
    return kReplacement;
  }
  text.remove_prefix(4);
  return static_cast<int>(unit);
}

std::string_view trimmed_start(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

bool starts_with_key(std::string_view text) {
  text = trimmed_start(text);
  const std::size_t end = text.find('"', 1);
  return text.starts_with('"') && end != std::string_view::npos && trimmed_start(text.substr(end + 1)).starts_with(':');
}

}  // namespace

void JsonStream::refuse(std::string_view expected) const {
  throw Malformed(fmt::format("{}: is not JSON: at byte {} there should be {:?}, but there is {:?}",
                              in_.file().string(), in_.offset(), expected, in_.window().substr(0, 20)));
}

std::string_view JsonStream::look_ahead(Index count) {
  while (std::ssize(in_.window()) < count && refill()) {
  }
  return in_.window().substr(0, count);
}

void JsonStream::skip_rest_of_string() {
  constexpr Index kLongest = 16'384;
  const std::string_view text = mends_quotes_ ? look_ahead(kLongest) : "";
  for (std::size_t quote = text.find('"'); quote != std::string_view::npos; quote = text.find('"', quote + 1)) {
    const std::string_view after = trimmed_start(text.substr(quote + 1));
    // A colon shows that the quotation marks belonged to the next key.
    if (after.starts_with(':')) return;
    if (!after.starts_with('}') && !(after.starts_with(',') && starts_with_key(after.substr(1)))) continue;
    in_.at += quote + 1;
    ++mended_quotes_;
    return;
  }
}

void JsonStream::skip_to_next_object(int depth, std::initializer_list<std::string_view> first_keys) {
  constexpr Index kNear = 256;
  depth_ = depth;
  for (;; ++in_.at) {
    if (peek() != ',') continue;
    const std::string_view object = trimmed_start(look_ahead(kNear).substr(1));
    const std::string_view key = object.starts_with('{') ? trimmed_start(object.substr(1)) : "";
    if (key.starts_with('"') && is_one_of(key.substr(1, key.find('"', 1) - 1), first_keys)) return;
  }
}

bool JsonStream::refill() {
  for (const std::span<Held> all : {std::span<Held>(keys_), watched_}) {
    for (Held& held : all) held.text_ = held.copy_.assign(held.text_);
  }
  return in_.refill();
}

std::string_view JsonStream::raw_string() {
  for (std::size_t from = 1;;) {
    const std::string_view window = in_.window();
    const std::size_t quote = window.find('"', from);
    from = quote == std::string_view::npos ? window.size() : quote + 1;
    if (quote == std::string_view::npos) {
      if (!refill()) throw Ended();
    } else if ((quote - window.find_last_not_of('\\', quote - 1)) % 2 == 1) {
      in_.at += from;
      return window.substr(1, quote - 1);
    }
  }
}

std::string_view JsonStream::unescaped(std::string_view raw) {
  if (raw.find('\\') == std::string_view::npos) return raw;
  text_.clear();
  for (std::size_t slash = 0; (slash = raw.find('\\')) != std::string_view::npos;) {
    text_ += raw.substr(0, slash);
    const char escape = raw[slash + 1];
    raw.remove_prefix(slash + 2);
    if (escape != 'u') {
      const std::size_t known = std::string_view("nrtbf").find(escape);
      text_ += known == std::string_view::npos ? escape : "\n\r\t\b\f"[known];
      continue;
    }
    int code = take_unit(raw);
    if ((code & 0xFC00) == 0xD800 && raw.starts_with("\\u")) {
      raw.remove_prefix(2);
      code = 0x10000 + ((code & 0x3FF) << 10) + (take_unit(raw) & 0x3FF);
    }
    append_utf8(text_, code);
  }
  return text_ += raw;
}

std::string_view JsonStream::word() {
  for (Index size = 0;;) {
    const char* next = in_.at + size;
    while (next != in_.end && !kEndsWord[static_cast<unsigned char>(*next)]) ++next;
    size = next - in_.at;
    if (next != in_.end) {
      if (size == 0) refuse("a value");
      return {std::exchange(in_.at, next), next};
    }
    if (!refill()) throw Ended();
  }
}

void JsonStream::skip() {
  switch (peek()) {
    case '{':
      return members([&](Key /*key*/) { skip(); });
    case '[':
      return items([&] { skip(); });
    case '"':
      raw_string();
      return;
    default:
      word();
  }
}

void JsonStream::expect_end() {
  try {
    peek();
  } catch (const Ended&) {
    return;
  }
  refuse("nothing more");
}

}  // namespace sinew
