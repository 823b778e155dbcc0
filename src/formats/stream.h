#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/file.h"

struct gzFile_s;  // NOLINT(readability-identifier-naming): it is zlib's.

namespace sinew {

/// A window that moves over a text file of any size. It undoes gzip, UTF-16 and a byte-order mark.
class Stream {
 public:
  /// The most that the window may hold, and so the longest string or row.
  static constexpr Index kMaxWindow = 64 * kMiB;
  /// Is told of each piece of the file, in bytes as they are stored.
  using OnRead = std::function<void(Index)>;

  explicit Stream(Path file, OnRead on_read = {});

  const Path& file() const { return file_; }
  /// Of `at`, in the text.
  Index offset() const { return dropped_ + (at - buffer_.data()); }
  std::string_view window() const { return {at, end}; }
  /// Drops what is before `at`, and reads on. That moves the window in memory. False at the file's end.
  bool refill();
  /// Whether a compressed file ended early.
  bool is_cut() const { return is_cut_; }

  const char* at = nullptr;
  const char* end = nullptr;

 private:
  Index read(char* to, Index count);
  Index narrow(char* text, Index count) const;

  Path file_;
  OnRead on_read_;
  std::shared_ptr<gzFile_s> handle_;
  std::string buffer_;
  Index dropped_ = 0;
  Index reported_ = 0;
  int low_byte_ = -1;  ///< Its place in a unit of UTF-16.
  bool is_cut_ = false;
};

void append_utf8(std::string& text, int code);

}  // namespace sinew
