#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "inspect/streams/stream.h"

namespace sinew {

/// Reads JSON of any size in one pass. It accepts what real profilers write and strict parsers reject: bare words such
/// as N/A and NaN, control characters in strings, trailing commas, and a missing end.
class JsonStream {
 public:
  static constexpr int kMaxDepth = 64;
  using Key = const std::string_view&;
  /// Thrown where the file ends inside a value.
  struct Ended {};
  struct Malformed : Error {
    using Error::Error;
  };

  explicit JsonStream(Path file, Stream::OnRead on_read = {}) : in_(std::move(file), std::move(on_read)) {}

  /// Keeps a string valid while the stream reads on. The string is copied only when the window moves.
  class Held {
   public:
    std::string_view text() const { return text_; }

   private:
    friend JsonStream;
    std::string_view text_;
    std::string copy_;
  };

  /// Registers the strings to keep valid. They must live as long as the stream is read.
  void watch(std::span<Held> held) { watched_ = held; }
  void hold(Held& held, std::string_view text) const {
    held.text_ = text;
    if (text.data() == text_.data()) held.text_ = held.copy_.assign(text);
  }

  /// Returns the next character that is not white space, without consuming it.
  char peek() {
    for (;; ++in_.at) {
      if (in_.at == in_.end && !refill()) throw Ended();
      if (static_cast<unsigned char>(*in_.at) > ' ') return *in_.at;
    }
  }

  /// Calls `visit(key)` for each member, which must read or skip the value. The key stays valid during the call.
  template <class Visit>
  void members(const Visit& visit) {
    enclosed('{', '}', [&] {
      if (peek() != '"') refuse("a key");
      Held& key = keys_[depth_ - 1];
      hold(key, string());
      take(':');
      visit(key.text_);
    });
  }

  template <class Visit>
  void items(const Visit& visit) {
    enclosed('[', ']', visit);
  }

  /// Returns a string's text, or a number or word as it is written. A list or an object is skipped, and gives "". The
  /// result is valid until the next call.
  std::string_view scalar() {
    const char first = peek();
    if (first == '"') return string();
    if (first != '{' && first != '[') return word();
    skip();
    return {};
  }

  void skip();

  /// From now on, a member's string that holds an unescaped quotation mark is cut short there instead of refused.
  void mend_quotes() { mends_quotes_ = true; }
  Index mended_quotes() const { return mended_quotes_; }
  int depth() const { return depth_; }
  /// Recovers from a malformed item of the list at `depth`. It stops before the next object that starts with one of
  /// these keys.
  void skip_to_next_object(int depth, std::initializer_list<std::string_view> first_keys);

  /// Throws Error if anything but white space follows the value.
  void expect_end();
  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  template <class Visit>
  void enclosed(char opening, char closing, const Visit& visit) {
    take(opening);
    if (++depth_ > kMaxDepth) fail_in(in_.file(), "is nested more than {} deep", kMaxDepth);
    while (peek() != closing) {
      visit();
      if (const char next = peek(); next != ',' && next != closing && closing == '}') skip_rest_of_string();
      if (peek() != closing) take(',');
    }
    ++in_.at;
    --depth_;
  }

  void take(char wanted) {
    if (peek() != wanted) refuse({&wanted, 1});
    ++in_.at;
  }

  std::string_view string() {
    // Most strings are short and have no escapes, so this fast path scans eight bytes at a time.
    static_assert(std::endian::native == std::endian::little);
    constexpr std::uint64_t kOnes = 0x0101010101010101;
    const auto marks = [](std::uint64_t bytes, char wanted) {
      bytes ^= kOnes * wanted;
      return (bytes - kOnes) & ~bytes & kOnes << 7;
    };
    const char* const near = in_.at + std::min<Index>(in_.end - in_.at, 48);
    for (const char* next = in_.at + 1; near - next >= 8; next += 8) {
      std::uint64_t bytes = 0;
      std::memcpy(&bytes, next, 8);
      const std::uint64_t found = marks(bytes, '"') | marks(bytes, '\\');
      if (found == 0) continue;
      next += std::countr_zero(found) / 8;
      if (*next != '"') break;
      return {std::exchange(in_.at, next + 1) + 1, next};
    }
    return unescaped(raw_string());
  }

  bool refill();
  /// Returns the next bytes, which are fewer than `count` only at the end of the file.
  std::string_view look_ahead(Index count);
  void skip_rest_of_string();
  std::string_view raw_string();
  std::string_view unescaped(std::string_view raw);
  std::string_view word();

  Stream in_;
  int depth_ = 0;
  bool mends_quotes_ = false;
  Index mended_quotes_ = 0;
  std::array<Held, kMaxDepth> keys_;
  std::span<Held> watched_;
  std::string text_;
};

}  // namespace sinew
